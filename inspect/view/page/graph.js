// The Graph tab: which stage of the program and which sheet of it are on show.
const STAGES = {
  given: ['Given', 'The program as it was read'],
  rewritten: ['Rewritten', 'The program after the pipeline'],
  planned: ['Planned', 'The program that the memory plan is for: with fixed shapes and explicit aliases'],
};

// Adds the links that go the other way.
for (const {sheets, nodes, values} of data.stages) {
  sheets[0].title = 'Program';
  sheets.forEach((sheet, index) => sheet.cards.forEach(card => {
    if ('opens' in card) Object.assign(sheets[card.opens], {parent: index, title: card.title, size: card.aside});
    else if (card.style !== 'stub') nodes[card.node].sheet = index;
  }));
  for (const value of values) value.readers = [];
  nodes.forEach((node, index) => {
    for (const value of new Set(node.in.map(([, value]) => value))) values[value].readers.push(index);
  });
}

const graph = {
  canvas: new Canvas(byId('sheet'), byId('sheet-zoom'), (card, node = card.node) => {
    if (node === undefined) go({tab: 'graph', stage: graph.stage, sheet: card.opens});
    else goToNode(graph.stage, node);
  }),
  stage: Math.min(data.stages.length - 1, data.passes.length ? 1 : 0),

  show({stage = this.stage, node, sheet}) {
    const {sheets, nodes} = data.stages[stage];
    this.node = node;
    sheet ??= nodes[node]?.sheet ?? 0;
    if (this.canvas.sheet !== sheets[sheet]) {
      this.stage = stage;
      this.showPlace(sheets, sheet);
      this.canvas.show(sheets[sheet]);
      this.canvas.fit(0.62);
    }
    this.canvas.mark(node === undefined ? -1 : sheets[sheet].cards.findIndex(card => card.node === node));
    put(byId('panel'), node === undefined ? stagePanel(stage) : nodePanel(stage, node)).scrollTop = 0;
  },

  showPlace(sheets, current) {
    const open = sheet => () => go({tab: 'graph', stage: this.stage, sheet});
    const path = [];
    for (let sheet = current; sheet !== undefined; sheet = sheets[sheet].parent) path.unshift(sheet);
    put(byId('crumbs'), path.map((sheet, i) => [i > 0 && '›', html('button', {click: open(sheet)}, sheets[sheet].title)]));

    const rows = [];
    const list = (sheet, depth) => {
      const {title, size, cards} = sheets[sheet];
      rows.push(html(`button.row${sheet === current ? '.on' : ''}`, {click: open(sheet), title, style: `padding-left: ${8 + 10 * depth}px`},
          html('span', {}, title.replace(/^backward, /, '∇ ')), size && faint(size)));
      if (!path.includes(sheet)) return;
      for (const card of cards) if ('opens' in card) list(card.opens, depth + 1);
    };
    list(0, 0);
    put(byId('tree'), rows).querySelector('.on').scrollIntoView({block: 'nearest'});

    put(byId('stages'), data.stages.map(({name}, stage) => html(`button${stage === this.stage ? '.on' : ''}`,
        {click: () => go({tab: 'graph', stage}), title: STAGES[name][1]}, STAGES[name][0])));
    byId('stages').hidden = data.stages.length === 1;
    byId('tree').parentNode.hidden = data.stages.length === 1 && sheets.length === 1;
  },
};

addEventListener('keydown', event => {
  const next = (graph.node ?? -1) + {ArrowDown: 1, ArrowUp: -1}[event.key];
  if (event.target === search.box || byId('graph').hidden || !data.stages[graph.stage].nodes[next]) return;
  event.preventDefault();
  goToNode(graph.stage, next);
});

const goToNode = (stage, node) => go({tab: 'graph', stage, node});
const nodeName = ({type, at}) => at ? `${type} at ${place(at)}` : type;
const nodeLink = (stage, node) => link(nodeName(data.stages[stage].nodes[node]), () => goToNode(stage, node));
