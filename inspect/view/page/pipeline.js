// The Pipeline tab: the passes, the rewrites of one, and one rewrite before and after.
// A named pipeline gives each of its passes the same goal, which only the tooltip repeats.
for (const pass of data.passes) [pass.text, pass.name] = [pass.name, pass.name.replace(/\{for=\w+\}$/, '')];
const allRewrites = data.passes.flatMap(({rewrites}, pass) => rewrites.map(({pattern}, index) => ({pattern, pass, index})));
const findRewrite = number => allRewrites[number - 1];

function typeList(types) {
  return types.length > 4 ? count(types.length, 'op') : types.join(', ') || 'nothing';
}

// A site is a place in the program as given.
function siteLink(at) {
  const node = data.stages[0].nodes.findIndex(node => node.at?.[0] === at[0] && node.at[1] === at[1]);
  return node < 0 ? place(at) : nodeLink(0, node);
}

const pipeline = {
  show({pass = Math.max(0, data.passes.findIndex(each => each.rewrites.length)), rewrite, declined}) {
    if (!data.passes.length) {
      put(byId('pipeline'), html('p.empty', {}, 'No pass ran. ', html('code', {}, 'oarlock view -p PIPELINE'), ' shows each rewrite here.'));
      return;
    }
    const current = data.passes[pass];
    if (rewrite === undefined && declined === undefined) [rewrite, declined] = current.rewrites.length ? [0] : [undefined, 0];
    if (this.pass !== pass || rewrite >= this.listed) this.list(pass, rewrite ?? 0);
    const row = byId('rewrites').querySelector(rewrite === undefined ? `[data-declined="${declined}"]` : `[data-rewrite="${rewrite}"]`);
    markOnly(byId('rewrites'), row);
    row?.scrollIntoView({block: 'nearest'});
    if (current.rewrites[rewrite]) this.showRewrite(current, current.rewrites[rewrite]);
    else if (current.declined[declined]) this.showDeclined(current, current.declined[declined]);
    else put(byId('rewrite'), html('p.empty', {}, `${current.name} found nothing to rewrite.`));
  },

  list(pass, wanted) {
    this.pass = pass;
    this.listed = Math.max(200, wanted + 1);
    const most = Math.max(1, ...data.passes.flatMap(each => each.ops));
    put(byId('passes'), heading(`${data.passes[0].ops[0]} → ${count(data.passes.at(-1).ops[1], 'op')}`),
        data.passes.map(({name, text, rewrites, declined, ops}, i) => html(`button.row${i === pass ? '.on' : ''}${rewrites.length ? '' : '.idle'}`,
            {click: () => go({tab: 'pipeline', pass: i}), title: text},
            html('span', {}, name),
            declined.length > 0 && html('span.chip.declined', {title: 'declined'}, declined.length),
            rewrites.length > 0 && html('span.chip.count', {title: 'rewrites'}, rewrites.length),
            rewrites.length > 0 && [
              html('small', {}, `${ops[0]} → ${count(ops[1], 'op')}`),
              html('span.bar', {}, html('i', {style: `width: ${100 * ops[1] / most}%`})),
            ])));
    const {summary, rewrites, declined} = data.passes[pass];
    const row = (key, i, {pattern, at, evidence}, note) => html('button.row', {[`data-${key}`]: i, click: () => go({tab: 'pipeline', pass, [key]: i})},
        html('span', {}, pattern), faint(place(at) + (evidence ? ` · ${evidence.split(':')[0]}` : '')), html('small', {}, note));
    put(byId('rewrites'), html('p', {}, summary),
        heading(count(rewrites.length, 'rewrite')),
        some([...rewrites.entries()], this.listed, ([i, each]) => row('rewrite', i, each,
            each.before.types.length + each.after.types.length ? `${typeList(each.before.types)} → ${typeList(each.after.types)}` : 'edited in place')),
        declined.length > 0 && heading(`${declined.length} declined`),
        some([...declined.entries()], 200, ([i, each]) => row('declined', i, each, each.reason)));
  },

  showRewrite(pass, {number, pattern, at, before, after, evidence}) {
    const made = data.stages[1].nodes.findIndex(node => node.rewrite === number);
    const title = html('div', {}, html('h2', {}, pattern),
        html('p.faint', {}, `Rewrite ${number}, in ${pass.name}, at `, siteLink(at),
            made >= 0 && [' · it gave ', nodeLink(1, made)], evidence && ` · ${evidence}`));
    if (!before.types.length && !after.types.length) {
      put(byId('rewrite'), title, html('p', {}, 'It added and removed no op. ',
          pass.diff ? 'The whole pass changed this:' : 'The pass changed only what diff ignores: order, names of temporaries or annotations.'),
      pass.diff && html('pre', {}, pass.diff));
      return;
    }
    const drawn = [];
    const side = (name, {sheet, text, types}, verb) => {
      const surface = sheet && svg('svg');
      if (sheet) drawn.push([new Canvas(surface), sheet]);
      return html(`div.${name}`, {}, heading(`${name} · ${count(types.length, 'op')} ${verb}`),
          sheet ? html('div.canvas', {}, surface) : html('p.empty', {}, types.length ? 'Too many to draw' : 'No op'),
          html('pre', {}, text.trimEnd().split('\n').map(line => html('div', {}, line))));
    };
    put(byId('rewrite'), title, html('div.sides', {}, side('before', before, 'removed'), side('after', after, 'added')));
    for (const [canvas, sheet] of drawn) {
      canvas.show(sheet);
      canvas.fit(0.4, 14);
    }
  },

  showDeclined(pass, {pattern, at, op, reason}) {
    put(byId('rewrite'),
        html('div', {}, html('h2', {}, pattern), html('p.faint', {}, `Declined by ${pass.name} for ${op}, at `, siteLink(at))),
        html('pre', {}, reason));
  },
};
