// Which boxes of a tree stand on each row, for one zoom and one width.

const NARROWEST_BOX = 0.5; // Pixels.
// Past this many of the tree's entries, rows that are out of sight wait until they are needed.
const LAYOUT_BUDGET = 1e6;

class Layout {
  constructor(tree, focus, width) {
    this.tree = tree;
    this.focus = focus;
    this.width = width;
    this.scale = width / focus.value;
    this.rows = focus.value ? focus.path().map((box) => [box]) : [];
    this.complete = !focus.value;
  }

  /** Lays out at least `rowCount` rows, if there are so many. */
  extend(rowCount) {
    const limit = this.tree.entryCount + LAYOUT_BUDGET;

    while (!this.complete && (this.rows.length < rowCount || this.tree.entryCount < limit)) {
      const row = [];

      for (const box of this.rows[this.rows.length - 1]) {
        for (const child of this.tree.childrenOf(box)) {
          if (!this.shows(child))
            break;
          row.push(child);
        }
      }
      if (row.length)
        this.rows.push(row);
      else
        this.complete = true;
    }
  }

  shows(box) {
    return box.value * this.scale >= NARROWEST_BOX;
  }

  /** Where a weight falls, in pixels. The callers of the focus are cut to the width. */
  x(weight) {
    return Math.max(0, Math.min(this.width, (weight - this.focus.start) * this.scale));
  }

  boxAt(x, depth) {
    return this.rows[depth]?.find(
      (box) => this.x(box.start) <= x && x < this.x(box.start + box.value)) ?? null;
  }

  /** The children too narrow to draw, as one [start, end] in weights, or null. */
  remainderOf(box) {
    const last = box.children?.[box.children.length - 1];

    if (!last || this.shows(last) || box.depth < this.focus.depth)
      return null;
    return [box.children.find((child) => !this.shows(child)).start, last.start + last.value];
  }

  /** The box that an arrow key leads to. Rows are counted from the root. */
  neighbour(box, across, down) {
    this.extend(box.depth + 2);
    if (down < 0)
      return box.parent;
    if (down > 0)
      return this.rows[box.depth + 1]?.find((child) => child.parent === box);
    const row = this.rows[box.depth];
    return row[row.indexOf(box) + across];
  }
}
