// The panel beside the graph: an op's attributes, types and origin, or else the program's figures.
const WEIGHTS = {parameter: 'parameter', frozen: '❄ frozen', state: 'persistable'};
const SHARING = {in_place: 'in place over', view: 'a view of', part: 'holds'};

function valueChips(value) {
  return [
    value.weight && chip(value.weight, WEIGHTS[value.weight]),
    value.stopped && value.weight !== 'frozen' && chip('stopped', '⊘ stop_gradient'),
  ];
}

function valueEntry(value, slot, ...links) {
  return html('div.value', {},
      html('div', {}, html('code', {}, value.name), faint(slot)),
      html('div', {}, html('code.faint', {}, value.type), valueChips(value)),
      links.map(parts => parts && html('div', {}, parts)));
}

function nodePanel(stage, index) {
  const {nodes, values, details} = data.stages[stage];
  const node = nodes[index];
  const {attributes = [], scope, source, unknown} = details[node.details] ?? {};
  const readers = (value, words) => {
    const others = value.readers.filter(reader => reader !== index);
    return others.length > 0 && [faint(words), ...some(others, 4, reader => nodeLink(stage, reader))];
  };
  const operand = ([slot, number]) => {
    const value = values[number];
    return valueEntry(value, slot, value.from >= 0 ? [faint('from'), nodeLink(stage, value.from)] : readers(value, 'also read by'));
  };
  const result = ([slot, number]) => valueEntry(values[number], slot, readers(values[number], 'to'),
      (node.shares ?? []).filter(([, result]) => result === number).slice(0, 8)
          .map(([kind, , operand]) => chip('shares', `${SHARING[kind]} ${values[operand].name}`)));
  const telling = attributes.filter(([, , noise]) => !noise);
  const rest = attributes.filter(([, , noise]) => noise);
  const rewrite = findRewrite(node.rewrite);
  const buffer = stage === data.stages.length - 1 ? memory.bufferOf(index) : -1;
  return [
    html('h2', {}, node.type),
    html('p.faint', {}, node.at ? place(node.at) : 'given by the caller', unknown && ' · it has no schema'),
    attributes.length > 0 && [
      heading('Attributes'), pairs(telling),
      rest.length > 0 && html('details', {}, html('summary', {}, `${rest.length} default or bookkeeping`), pairs(rest)),
    ],
    node.in.length > 0 && [heading('Operands'), some(node.in, 20, operand)],
    node.out.length > 0 && [heading('Results'), some(node.out, 20, result)],
    buffer >= 0 && html('p', {}, link('Show in the memory plan', () => go({tab: 'memory', buffer}))),
    node.at && [
      heading('Origin'),
      html('p', {}, !node.rewrite ? 'In the program as given' :
          data.stages[stage].name === 'planned' || !rewrite ? 'Made by a pass, on the way to the plan' :
          link(`Rewrite ${node.rewrite}: ${rewrite.pattern}, in ${data.passes[rewrite.pass].name}`,
              () => go({tab: 'pipeline', pass: rewrite.pass, rewrite: rewrite.index}))),
      scope.length > 1 && html('pre', {}, scope),
      source && html('pre.faint', {}, source),
    ],
  ];
}

function stagePanel(stage) {
  const {name, nodes, values} = data.stages[stage];
  const ops = nodes.filter(node => node.at && node.type !== 'yield');
  const types = new Map();
  for (const {type} of ops) types.set(type, (types.get(type) ?? 0) + 1);
  const names = wanted => new Set(values.filter(wanted).map(value => value.name)).size;
  const figure = (style, text, n, query) => html('button.row', {click: () => search.start(query)}, html('span', {}, chip(style, text)), faint(String(n)));
  const ends = nodes.flatMap((node, i) => ['input', 'feed', 'fetch'].includes(node.type) ? [[i, (node.out[0] ?? node.in[0])?.[1]]] : []);
  return [
    html('h2', {}, count(ops.length, 'op')),
    html('p.faint', {}, `${STAGES[name][1]}. Click a card to open it, drag to pan, and scroll to zoom. ↑ and ↓ step through the ops.`),
    data.stages[stage + 1]?.name === 'planned' && html('p', {}, link('In-place edges are in the planned program', () => go({tab: 'graph', stage: stage + 1}))),
    heading('Variables'),
    Object.entries(WEIGHTS).map(([kind, text]) => figure(kind, text, names(value => value.weight === kind), `is:${kind}`)),
    figure('stopped', '⊘ stop_gradient', names(value => value.stopped), 'is:stopped'),
    ends.length > 0 && heading('Inputs and fetches'),
    some(ends.filter(([, value]) => value !== undefined), 8, ([node, value]) => html('button.row', {click: () => goToNode(stage, node)},
        html('code', {}, values[value].name), html('code.faint', {}, values[value].type))),
    heading('Op types'),
    some([...types].sort((a, b) => b[1] - a[1]), 40, ([type, n]) => html('button.row', {click: () => search.start(`op:${type}`)},
        html('code', {}, type), faint(String(n)))),
  ];
}
