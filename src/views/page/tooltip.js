// What is known about the box under the cursor.

const TOOLTIP_LINES = 4;
const TOOLTIP_GAP = 16;

class Tooltip {
  constructor() {
    this.node = byId('tooltip');
    this.box = null;
  }

  show(tree, box, x, y) {
    const { node } = this;

    node.hidden = !box;
    if (box && box !== this.box)
      node.replaceChildren(...describeBox(tree, box));
    this.box = box;
    if (!box)
      return;
    const { offsetWidth: width, offsetHeight: height } = node;
    const left = Math.min(x + TOOLTIP_GAP, innerWidth - width - TOOLTIP_GAP / 2);
    const fitsBelow = y + TOOLTIP_GAP + height < innerHeight;
    const top = fitsBelow ? y + TOOLTIP_GAP : y - TOOLTIP_GAP - height;
    node.style.transform = `translate(${Math.max(0, left)}px, ${Math.max(0, top)}px)`;
  }
}

function describeBox(tree, box) {
  const { weights } = tree;
  const figure = (label, value, whole) => element('tr', '', element('th', '', label),
    element('td', '', formatAmount(value, weights.type)),
    element('td', '', formatShare(value, whole)));
  const figures = [figure('Total', box.value, weights.sum)];
  const parts = [element('div', 'name', box.name)];

  if (box.func) {
    const origin = [KINDS[box.kind], profile.moduleOf(box.func)].filter(Boolean).join(' · ');

    parts.push(element('div', 'origin', swatch(box.kind), origin));
  }
  if (box.kind !== PROCESS) {
    if (!tree.towardsCallers)
      figures.push(figure('Self', tree.selfOf(box), weights.sum));
    if (weights.functionTotal[box.func] !== box.value)
      figures.push(figure('In all stacks', weights.functionTotal[box.func], weights.sum));
  }
  parts.push(element('table', 'figures', ...figures));

  const lines = tree.linesOf(box);
  const rows = lines.slice(0, TOOLTIP_LINES).map(([frame, weight]) => {
    const file = profile.strings[profile.frames.file[frame]], line = profile.frames.line[frame];

    return element('tr', '', element('th', '', line ? `${file}:${line}` : file),
      element('td', '', formatShare(weight, weights.sum)));
  });
  if (lines.length > rows.length)
    rows.push(element('tr', '', element('th', '', `and ${lines.length - rows.length} more`)));
  if (rows.length)
    parts.push(element('table', 'lines', ...rows));
  return parts;
}
