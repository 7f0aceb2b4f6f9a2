// Making and finding elements. Text enters the document only as text nodes, never as markup.

/** @returns {any} */
function byId(id) {
  return document.getElementById(id);
}

/** @returns {any} */
function element(tag, className, ...children) {
  const made = document.createElement(tag);

  if (className)
    made.className = className;
  made.append(...children);
  return made;
}

function swatch(kind) {
  return element('span', `swatch ${KINDS[kind]}`);
}

/** Replaces the children of `parent`, with no limit on their number. */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children)
    parent.append(child);
}

/** Scrolls by the least amount that shows `row`; gives the new distance from the start. */
function offsetShowing(row, rowHeight, offset, height) {
  return Math.min(row * rowHeight, Math.max(offset, (row + 1) * rowHeight - height));
}
