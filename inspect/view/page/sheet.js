// Draws a sheet where Graphviz placed it, with pan and zoom. layouts.cc has the same sizes.
const TITLE_HEIGHT = 24;
const LINE_HEIGHT = 17;
const LINE_MARKS = {frozen: '❄ ', stopped: '⊘ '};

for (const style of ['data', 'saved', 'in-place', 'view']) {
  const head = svg('path', {d: 'M0,0L9,4L0,8z', style: `fill: var(--${style === 'data' ? 'edge' : style})`});
  byId('markers').firstChild.append(svg('marker', {
    id: `head-${style}`, markerWidth: 9, markerHeight: 8, refX: 7, refY: 4,
    markerUnits: 'userSpaceOnUse', orient: 'auto-start-reverse',
  }, head));
}

class Canvas {
  // `choose` gets the card that was clicked, and the node that a line on it leads to.
  constructor(surface, buttons, choose = () => {}) {
    this.surface = surface;
    this.choose = choose;
    steer(surface, {
      pan: (dx, dy) => this.look(this.x + dx, this.y + dy, this.scale),
      zoom: (factor, x, y) => {
        const scale = Math.max(0.03, Math.min(4, this.scale * factor));
        const ratio = scale / this.scale;
        this.look(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
      },
      fit: () => this.fit(0),
    }, buttons);
  }

  show(sheet) {
    this.sheet = sheet;
    this.layout = data.layouts[sheet.layout];
    this.cards = sheet.cards.map((card, i) => this.drawCard(card, this.layout.boxes[i]));
    this.arrows = sheet.arrows.map(([, , style, stopped, upwards, text], i) => svg(`path.arrow.${style}${stopped ? '.stopped' : ''}`, {
      d: this.layout.paths[i] ?? '', [upwards ? 'marker-start' : 'marker-end']: `url(#head-${style})`,
    }, text && svg('title', {}, text)));
    this.world = svg('g.world', {}, this.drawFrames(), this.cards, this.arrows);
    put(this.surface, this.world);
  }

  drawCard(card, [x, y, width, height]) {
    const stub = card.style === 'stub';
    const rx = stub ? height / 2 : 5;
    const body = shift => svg('rect.body', {x: shift, y: shift, width, height, rx});
    const lines = card.lines.map(([style, text, aside, node], i) => svg(`g.line.${style}${node >= 0 ? '.leads' : ''}`, {
      transform: `translate(0,${TITLE_HEIGHT + 3 + i * LINE_HEIGHT})`,
      click: event => {
        if (node < 0) return;
        event.stopPropagation();
        this.choose(card, node);
      },
    },
    svg('rect', {x: 4, y: 1, width: width - 8, height: LINE_HEIGHT - 2, rx: 3}),
    svg('text', {x: 9, y: 12.5}, (LINE_MARKS[style] ?? '') + text),
    aside && svg('text.aside', {x: width - 9, y: 12.5}, aside)));
    const folded = 'opens' in card;
    return svg(`g.card.${card.style}${folded ? '.group' : ''}`, {transform: `translate(${x},${y})`, click: () => this.choose(card)},
        folded && body(4),
        svg('rect.halo', {x: -3, y: -3, width: width + 6, height: height + 6, rx: rx + 3}),
        body(0),
        !stub && svg('rect.head', {width, height: TITLE_HEIGHT, rx}),
        !stub && lines.length > 0 && svg('rect.head', {y: rx, width, height: TITLE_HEIGHT - rx}),
        svg('text.title', {x: stub ? width / 2 : 9, y: 16}, card.title),
        card.aside && svg('text.aside', {x: width - 9, y: 16}, card.aside + (folded ? ' ▸' : '')),
        lines);
  }

  // Each goes round its cards and inner frames, inside the margin that Graphviz has left.
  drawFrames() {
    const {frames, cards} = this.sheet;
    const bounds = frames.map(() => [Infinity, Infinity, -Infinity, -Infinity]);
    const grow = (frame, [left, top, right, bottom]) => {
      const old = bounds[frame];
      if (old) bounds[frame] = [Math.min(old[0], left - 14), Math.min(old[1], top - 19), Math.max(old[2], right + 14), Math.max(old[3], bottom + 14)];
    };
    this.layout.boxes.forEach(([x, y, width, height], i) => grow(cards[i].frame, [x, y, x + width, y + height]));
    for (let i = frames.length; i--;) grow(frames[i][1], bounds[i]);
    return bounds.map(([x, y, right, bottom], i) => svg('g.frame', {},
        svg('rect', {x, y, width: right - x, height: bottom - y, rx: 9}),
        svg('text', {x: x + 10, y: y + 13}, frames[i][0])));
  }

  look(x, y, scale) {
    Object.assign(this, {x, y, scale});
    this.world.setAttribute('transform', `translate(${x},${y}) scale(${scale})`);
  }

  // All of it, or its top if that would need a scale under `least`.
  fit(least, margin = 52) {
    const {clientWidth, clientHeight} = this.surface;
    const {width, height, boxes} = this.layout;
    const across = Math.min((clientWidth - 32) / (width || 1), 1);
    const whole = Math.min(across, (clientHeight - 2 * margin) / (height || 1));
    const scale = whole >= least ? Math.max(whole, 0.01) : Math.max(least, Math.min(across, 0.9));
    let x = (clientWidth - width * scale) / 2;
    if (x < 0) {
      const [left, , size] = boxes.reduce((a, b) => b[1] < a[1] ? b : a);
      x = Math.max(2 * x - 16, Math.min(16, clientWidth / 2 - (left + size / 2) * scale));
    }
    this.look(x, Math.max(margin, (clientHeight - height * scale) / 2), scale);
  }

  // Marks a card and its arrows, and brings it into sight.
  mark(index) {
    markOnly(this.surface, this.cards[index]);
    if (index < 0) return;
    this.sheet.arrows.forEach(([from, to], i) => this.arrows[i].classList.toggle('on', from === index || to === index));
    const [x, y, width, height] = this.layout.boxes[index];
    const {clientWidth, clientHeight} = this.surface;
    const [left, top] = [this.x + x * this.scale, this.y + y * this.scale];
    const seen = left >= 0 && top >= 40 && left + width * this.scale <= clientWidth && top + height * this.scale <= clientHeight - 40;
    if (seen && this.scale >= 0.5) return;
    const scale = Math.max(this.scale, 0.85);
    this.look(clientWidth / 2 - (x + width / 2) * scale, clientHeight / 2 - (y + height / 2) * scale, scale);
  }
}
