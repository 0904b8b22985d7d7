// What is on show is in the address after the #, so Back works and a link leads to the same place.
const TABS = {graph, pipeline, memory, errors};
const lastPlaces = {};

function show({tab, ...where}) {
  lastPlaces[tab] = where;
  for (const name of Object.keys(TABS)) byId(name).hidden = name !== tab;
  markOnly(byId('tabs'), byId('tabs').querySelector(`[data-tab=${tab}]`));
  TABS[tab].show(where);
}

function go(where) {
  show(where);
  const hash = `#${new URLSearchParams(Object.entries(where).filter(([, value]) => value !== undefined))}`;
  // A frame whose text was given to it, as in a notebook, has no address of its own.
  if (location.protocol !== 'about:' && hash !== location.hash) history.pushState(null, '', hash);
}

function showAddress() {
  const where = Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].map(([key, value]) => [key, key === 'tab' ? value : +value]));
  const [stage = firstStage, node] = data.start ?? [];
  try {
    show(where.tab ? where : {tab: 'graph', stage, node});
  } catch (error) {
    // The address may be from an earlier page of the same name.
    if (!where.tab) throw error;
    show({tab: 'graph', stage, node});
  }
}

const firstStage = graph.stage;
for (const button of byId('tabs').children) {
  const {tab} = button.dataset;
  button.addEventListener('click', () => go({tab, ...lastPlaces[tab]}));
}
addEventListener('popstate', showAddress);
addEventListener('resize', () => !byId('memory').hidden && memory.view && memory.draw());
addEventListener('resize', () => !byId('errors').hidden && errors.draw());
showAddress();
