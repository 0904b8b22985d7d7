// The Memory tab: each buffer of the arena as a box of offset against time.
const MARGINS = {left: 78, right: 16, top: 54, bottom: 42};
const KINDS = {single: 'one value', shared: 'several, in place or as views', scratch: 'workspace'};

const memory = {
  plan: data.memory,
  stage: data.stages.length - 1,

  bufferOf(node) {
    return this.plan?.buffers.findIndex(buffer => buffer.values.some(value => value.from === node)) ?? -1;
  },

  show({buffer}) {
    if (!this.plan?.buffers.length) {
      put(byId('memory'), html('p.empty', {}, this.plan ? 'The arena is empty.' : `There is no memory plan: ${data.noPlan}`));
      return;
    }
    if (!this.boxes) this.start();
    this.chosen = this.plan.buffers[buffer];
    this.draw();
    markOnly(this.world, this.boxes[buffer]);
    put(byId('buffer'), buffer === undefined ? this.summary() : this.describe(this.plan.buffers[buffer])).scrollTop = 0;
  },

  start() {
    const {arena, lowerBound, noReuse, state, inPlace, views, pooled, buffers, steps} = this.plan;
    const figure = (name, value, note) => html('div', {}, html('span', {}, name), html('b', {}, value), html('span', {}, note));
    put(byId('figures'),
        figure('Arena', bytes(arena), `${(100 * (arena / lowerBound - 1) || 0).toFixed(2)}% above its lower bound`),
        figure('Lower bound', bytes(lowerBound), 'in use at the peak'),
        figure('With no reuse', bytes(noReuse), `${(noReuse / arena || 0).toFixed(1)} times the arena`),
        figure('In place', inPlace, `and ${count(views, 'view')}`),
        figure('Outside the arena', bytes(state), `of state${pooled ? `, and ${pooled} pooled` : ''}`));

    // In fractions of the arena and of the run, since SVG's numbers are too short for bytes.
    const [across, up] = [1000 / steps.length, 1000 / (arena || 1)];
    this.boxes = buffers.map(({begin, end, offset, size, values}, buffer) => svg(`rect.buffer.${Object.keys(KINDS)[[2, 0][values.length] ?? 1]}`,
        {x: begin * across, width: (end - begin) * across, y: offset * up, height: size * up, click: () => go({tab: 'memory', buffer})},
        svg('title', {}, `${values[0]?.name ?? 'workspace'} · ${bytes(size)}`)));
    const change = new Float64Array(steps.length + 1);
    for (const {begin, end, size} of buffers) {
      change[begin] += size;
      change[end] -= size;
    }
    let live = 0;
    const curve = Array.from(change, (more, step) => `H${step * across}V${(live += more) * up}`).join('');
    this.world = svg('g.world', {}, this.boxes, svg('path.live', {d: `M0,0${curve}`}));
    this.axes = svg('g');
    this.window = svg('svg', {x: MARGINS.left, y: MARGINS.top}, this.world);
    this.marks = svg('g');
    put(byId('chart'), this.axes, this.window, this.marks);

    const whole = () => ({step: 0, steps: steps.length, offset: 0, size: arena * 1.05 || 1});
    const look = view => {
      const all = whole();
      view.step = Math.max(0, Math.min(view.step, all.steps - view.steps));
      view.offset = Math.max(0, Math.min(view.offset, all.size - view.size));
      this.view = view;
      this.draw();
    };
    this.view = whole();
    steer(byId('chart'), {
      fit: () => look(whole()),
      pan: (dx, dy) => look({...this.view,
        step: this.view.step - dx / this.width * this.view.steps, offset: this.view.offset + dy / this.height * this.view.size}),
      zoom: (factor, x, y) => {
        const [old, all] = [this.view, whole()];
        const size = Math.min(all.size, Math.max(old.size / factor, all.size / 2000));
        const steps = Math.min(all.steps, Math.max(all.steps * size / all.size, 8));
        look({steps, size,
          step: old.step + (old.steps - steps) * (x - MARGINS.left) / this.width,
          offset: old.offset + (old.size - size) * (1 - (y - MARGINS.top) / this.height)});
      },
    }, byId('chart-zoom'));
  },

  draw() {
    const {left, right, top, bottom} = MARGINS;
    const {step, steps, offset, size} = this.view;
    const {arena, lowerBound, peak} = this.plan;
    const width = this.width = Math.max(1, byId('chart').clientWidth - left - right);
    const height = this.height = Math.max(1, byId('chart').clientHeight - top - bottom);
    const x = at => left + (at - step) / steps * width;
    const y = at => top + height - (at - offset) / size * height;
    fill(this.window, [], {width, height}, []);
    this.world.setAttribute('transform', `translate(${x(0) - left},${y(0) - top}) ` +
        `scale(${width / steps * this.plan.steps.length / 1000},${-height / size * arena / 1000})`);

    const ticks = (from, span, gap) => Array.from({length: Math.floor((from + span) / gap) - Math.ceil(from / gap) + 1}, (_, i) => (Math.ceil(from / gap) + i) * gap);
    const decade = 10 ** Math.floor(Math.log10(Math.max(steps / 10, 1)));
    const text = (x, y, anchor, words) => svg('text', {x, y, 'text-anchor': anchor}, words);
    let next = left;
    const key = (style, words, sample) => svg(`g.key.${style}`, {transform: `translate(${(next += words.length * 6 + 34) - words.length * 6 - 34},18)`},
        sample, text(18, 10, 'start', words));
    put(this.axes,
        svg('rect.plot', {x: left, y: top, width, height}),
        ticks(offset, size, 2 ** Math.max(0, Math.ceil(Math.log2(size / 10)))).map(at => [
          svg('line.grid', {x1: left, x2: left + width, y1: y(at), y2: y(at)}), text(left - 6, y(at) + 4, 'end', bytes(at))]),
        ticks(step, steps, decade * [1, 2, 5, 10].find(n => n * decade * 12 >= steps)).map(at => text(x(at), top + height + 15, 'middle', String(at))),
        text(left + width / 2, top + height + 33, 'middle', 'step'), text(left - 6, top - 8, 'end', 'offset'),
        Object.entries(KINDS).map(([style, words]) => key(style, words, svg('rect', {width: 12, height: 12, rx: 2}))),
        key('', 'bytes in use', svg('path.live', {d: 'M0,6h13'})));
    const [bound, at] = [y(lowerBound), x(peak + 0.5)];
    const late = at > left + width / 2;
    // A ring shows a chosen buffer that is too small to see.
    const {begin, end, offset: low, size: tall} = this.chosen ?? {};
    const [cx, cy] = [x((begin + end) / 2), y(low + tall / 2)];
    put(this.marks,
        tall / size * height < 6 && cx >= left && cy >= top && cy <= top + height && svg('g.mark', {}, svg('circle', {cx, cy, r: 11})),
        bound >= top && bound <= top + height && svg('g.mark.bound', {},
            svg('line', {x1: left, x2: left + width, y1: bound, y2: bound}),
            text(late ? left + 6 : left + width - 6, bound - 5, late ? 'start' : 'end', `lower bound ${bytes(lowerBound)}`)),
        at >= left && at <= left + width && svg('g.mark.peak', {},
            svg('line', {x1: at, x2: at, y1: top - 14, y2: top + height}),
            text(at + (late ? -5 : 5), top - 5, late ? 'end' : 'start', `peak: ${this.stepName(peak)}`)));
  },

  stepName(step) {
    const node = data.stages[this.stage].nodes[this.plan.steps[step]];
    return node ? nodeName(node) : `step ${step}`;
  },

  stepLink(step) {
    return this.plan.steps[step] < 0 ? this.stepName(step) : nodeLink(this.stage, this.plan.steps[step]);
  },

  summary() {
    const {buffers, peak, refusals, inputs} = this.plan;
    const alive = [...buffers.entries()].filter(([, {begin, end}]) => begin <= peak && peak < end).sort((a, b) => b[1].size - a[1].size);
    const pick = buffer => ({click: () => go({tab: 'memory', buffer: buffer < 0 ? undefined : buffer})});
    return [
      html('h2', {}, count(buffers.length, 'buffer')),
      html('p.faint', {}, 'Click one for its values, and why it was not reused.'),
      inputs.length > 0 && [heading('For the inputs'), some(inputs, 6, input => html('pre', {}, input))],
      heading(`${alive.length} alive at the peak`),
      html('p', {}, this.stepLink(peak)),
      some(alive, 6, ([i, {values, size}]) => html('button.row', pick(i), html('code', {}, values[0]?.name ?? 'workspace'), faint(bytes(size)))),
      refusals.length > 0 && heading(`${count(refusals.length, 'refusal')}, the costliest first`),
      some(refusals, 8, ([text, id]) => html('button.row.sentence', pick(buffers.findIndex(buffer => buffer.id === id)), html('span', {}, text))),
    ];
  },

  describe({offset, size, begin, end, values}) {
    return [
      html('p', {}, link('‹ All buffers', () => go({tab: 'memory'}))),
      html('h2', {}, bytes(size)),
      html('p.faint', {}, `at offset ${offset.toLocaleString('en')}, for ${count(end - begin, 'step')}`),
      html('p', {}, faint('from '), this.stepLink(begin)),
      html('p', {}, faint('to '), this.stepLink(end - 1)),
      heading(values.length ? count(values.length, 'value') : 'Workspace'),
      !values.length && html('p', {}, 'Scratch memory of the kernel, which is free again after its op.'),
      some(values, 20, ({name, type, from, why}) => html('div.value', {},
          html('div', {}, from < 0 ? html('code', {}, name) : link(html('code', {}, name), () => goToNode(this.stage, from)), html('code.faint', {}, type)),
          html('ul', {}, some(why, 8, line => html('li', {}, line))))),
    ];
  },
};
