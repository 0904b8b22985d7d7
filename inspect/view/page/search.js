// Finds ops by type or number and values by name, in the stage that is on show.
const search = {
  box: byId('search'),
  list: byId('results'),

  // Whole names come first, then those that start so, then those that only contain it.
  find(query) {
    const {nodes, values} = data.stages[graph.stage];
    const [, filter, wanted] = query.match(/^(?:(is|op):)?(.*)$/s);
    const lower = wanted.toLowerCase();
    const rank = text => {
      const at = text.toLowerCase().indexOf(lower);
      return at < 0 ? -1 : at > 0 ? 2 : text.length > wanted.length ? 1 : 0;
    };
    const found = [];
    const weights = new Set();  // Listed once, however often they are written.
    const number = filter ? NaN : +query.match(/^(?:op )?(\d+)$/)?.[1];
    nodes.forEach((node, index) => {
      if (!node.at || filter === 'is' || (filter && node.type !== wanted)) return;
      const order = node.at[1] === number ? 0 : rank(node.type);
      const result = values[node.out[0]?.[1]];
      if (order >= 0) found.push({order, node: index, title: node.type, aside: place(node.at), note: result?.name});
    });
    for (const value of filter === 'op' ? [] : values) {
      if (value.weight && weights.has(value.name)) continue;
      if (value.weight) weights.add(value.name);
      const order = filter ? (value.weight === wanted || (wanted === 'stopped' && value.stopped)) - 1 : rank(value.name);
      const node = value.from >= 0 ? value.from : value.readers[0];
      if (order < 0 || node === undefined) continue;
      const note = `${value.from >= 0 ? 'from' : 'read by'} ${nodeName(nodes[node])}`;
      found.push({order, node, title: value.name, aside: value.type, note, value});
    }
    return found.sort((a, b) => a.order - b.order || a.node - b.node);
  },

  update() {
    const query = this.box.value.trim().replace(/^%/, '');
    this.list.hidden = !query;
    if (!query) return;
    const found = this.find(query);
    const pick = node => () => {
      this.list.hidden = true;
      this.box.blur();
      goToNode(graph.stage, node);
    };
    put(this.list, html('p.faint', {}, found.length ? `${found.length} found` : 'Nothing found'),
        some(found, 50, ({node, title, aside, note, value}) => html('button.row', {click: pick(node)},
            html('code', {}, title), value && valueChips(value), faint(aside), note && html('small', {}, note))));
    this.list.querySelector('.row')?.classList.add('on');
  },

  start(query) {
    this.box.value = query;
    this.box.focus();
    this.update();
  },

  press(event) {
    const rows = [...this.list.querySelectorAll('.row')];
    const at = rows.findIndex(row => row.classList.contains('on'));
    const next = rows[at + {ArrowDown: 1, ArrowUp: -1}[event.key]];
    if (next) {
      event.preventDefault();
      markOnly(this.list, next);
      next.scrollIntoView({block: 'nearest'});
    }
    if (event.key === 'Enter' && !this.list.hidden) rows[at]?.click();
    if (event.key === 'Escape') this.list.hidden = true;
  },
};

for (const event of ['input', 'focus']) search.box.addEventListener(event, () => search.update());
search.box.addEventListener('keydown', event => search.press(event));
addEventListener('pointerdown', event => search.list.hidden ||= !byId('finder').contains(event.target));
addEventListener('keydown', event => {
  if (event.key !== '/' || event.target === search.box) return;
  event.preventDefault();
  search.box.focus();
  search.box.select();
});
