// Small helpers. Every name from the model reaches the page through these, as text.
'use strict';

const data = JSON.parse(document.getElementById('data').textContent);
const byId = id => document.getElementById(id);

function fill(element, classes, attributes, children) {
  if (classes.length) element.setAttribute('class', classes.filter(Boolean).join(' '));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

// html('button.row', {click: f}, child, ...). False children are left out.
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  return fill(document.createElement(tag), classes, attributes, children);
}

function svg(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  return fill(document.createElementNS(byId('markers').namespaceURI, tag), classes, attributes, children);
}

function put(element, ...children) {
  element.replaceChildren();
  return fill(element, [], {}, children);
}

const link = (text, click) => html('button.link', {click}, text);
const chip = (style, text) => html(`span.chip.${style}`, {}, text);
const faint = text => html('span.faint', {}, text);
const heading = text => html('h3', {}, text);
const count = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
const place = ([block, position]) => `op ${position}${block ? ` of block ${block}` : ''}`;
const pairs = rows => html('dl.pairs', {}, rows.map(([key, value]) => [html('dt', {}, key), html('dd', {}, value)]));

function bytes(n) {
  const unit = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${+(n / 1024 ** unit).toFixed(unit > 2 ? 2 : 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][unit]}`;
}

// Elements for the first `most` items, and a button that adds the next.
function some(items, most, make, from = 0) {
  const rest = items.length - from - most;
  const more = rest > 0 && link(`${rest} more…`, () => more.replaceWith(...some(items, 200, make, from + most)));
  return [...items.slice(from, from + most).map(make), ...(more ? [more] : [])];
}

function markOnly(container, element) {
  for (const old of container.querySelectorAll('.on')) old.classList.remove('on');
  element?.classList.add('on');
}

// Dragging calls pan(dx, dy); the wheel and the buttons call zoom(factor, x, y). A drag is no click.
function steer(surface, {pan, zoom, fit}, buttons) {
  let dragged = false;
  surface.addEventListener('pointerdown', last => {
    dragged = false;
    const drag = new AbortController();
    addEventListener('pointermove', event => {
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      dragged ||= Math.hypot(dx, dy) > 3;
      if (!dragged) return;
      pan(dx, dy);
      last = event;
    }, {signal: drag.signal});
    for (const end of ['pointerup', 'pointercancel']) addEventListener(end, () => drag.abort(), {signal: drag.signal});
  });
  surface.addEventListener('click', event => dragged && event.stopPropagation(), true);
  surface.addEventListener('wheel', event => {
    event.preventDefault();
    const box = surface.getBoundingClientRect();
    const speed = event.ctrlKey ? 0.01 : 0.0015;  // A pinch comes as small steps with Ctrl.
    zoom(Math.exp(Math.max(-0.5, Math.min(0.5, -event.deltaY * speed))), event.clientX - box.left, event.clientY - box.top);
  }, {passive: false});
  if (!buttons) return;
  const step = factor => () => zoom(factor, surface.clientWidth / 2, surface.clientHeight / 2);
  put(buttons,
      html('button', {click: step(1 / 1.4), title: 'Zoom out'}, '−'),
      html('button', {click: step(1.4), title: 'Zoom in'}, '+'),
      html('button', {click: fit, title: 'Show all of it'}, 'Fit'));
}
