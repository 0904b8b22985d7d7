// The Errors tab: each value's error against its depth, and the ops that add the most.
const errors = {
  stage: data.passes.length ? 1 : 0,
  figure: error => error >= 1e300 ? '∞' : error.toPrecision(2),

  show() {
    const {values, output, error} = data.errors;
    const worst = values.filter(value => value.own > 0).sort((a, b) => b.own - a.own);
    put(byId('worst'),
        html('h2', {}, `error ${this.figure(error)}`),
        html('p.faint', {}, `At ${output}, relative to its norm. An op's own error is what it adds to operands that are right.`),
        heading('The ops that add the most'),
        some(worst, 20, value => html('button.row', {click: () => goToNode(this.stage, value.node)},
            html('span', {}, nodeName(data.stages[this.stage].nodes[value.node])), faint(this.figure(value.own)),
            html('small', {}, value.name))));
    this.draw();
  },

  // The scale is logarithmic. A zero lies on its lower edge, and an overflow on its upper one.
  draw() {
    const {values} = data.errors;
    const plot = byId('plot');
    const [left, top, right, bottom] = [64, 44, plot.clientWidth - 24, plot.clientHeight - 48];
    const powers = values.flatMap(value => [value.error, value.own]).filter(e => e > 0 && e < 1e300).map(Math.log10);
    const high = Math.floor(powers.reduce((a, b) => Math.max(a, b), -7)) + 1;
    const low = Math.max(high - 8, Math.floor(powers.reduce((a, b) => Math.min(a, b), high - 2)));
    const deepest = values.reduce((most, value) => Math.max(most, value.depth), 1);
    const x = depth => left + (right - left) * depth / (deepest + 1);
    const y = error => bottom - (bottom - top) * Math.max(0, Math.min(1, (Math.log10(error) - low) / (high - low)));
    const label = (x, y, anchor, text) => svg('text', {x, y, 'text-anchor': anchor}, text);
    const dot = (value, style, error, text) => svg(`circle.${style}`,
        {cx: x(value.depth), cy: y(error), r: 3.5, click: () => goToNode(this.stage, value.node)},
        svg('title', {}, `${value.name}: ${text} ${this.figure(error)}`));
    const step = Math.ceil(deepest / 10);
    put(plot,
        Array.from({length: high - low + 1}, (_, i) => low + i).map(power => [
          svg('line.grid', {x1: left, x2: right, y1: y(10 ** power), y2: y(10 ** power)}),
          label(left - 8, y(10 ** power) + 4, 'end', `1e${power}`)]),
        Array.from({length: Math.floor(deepest / step) + 1}, (_, i) => label(x(i * step), bottom + 18, 'middle', String(i * step))),
        label((left + right) / 2, bottom + 38, 'middle', 'depth, in ops'),
        label(left, top - 18, 'start', '○ error of the value   ● own error of its op'),
        values.map(value => dot(value, 'total', value.error, 'error')),
        values.map(value => value.own > 0 && dot(value, `own.${value.heat}`, value.own, 'own error')));
  },
};

byId('tabs').querySelector('[data-tab=errors]').hidden = !data.errors;
