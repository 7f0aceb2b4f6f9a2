// The sortable table of functions. Only the rows in sight are elements.

const TABLE_ROW_HEIGHT = 26;

class FunctionTable {
  constructor(onChoose) {
    this.scroller = byId('rows');
    this.spacer = this.scroller.firstElementChild;
    this.onChoose = onChoose;
    this.weights = this.matches = null;
    this.order = [];
    this.chosen = 0;
    this.column = 'self';
    this.descending = true;

    for (const heading of byId('columns').children)
      heading.addEventListener('click', () => this.sortBy(heading.dataset.column));
    this.scroller.addEventListener('click', (event) => {
      const row = event.target.closest('.row');

      if (row)
        onChoose(Number(row.dataset.func));
    });
    this.scroller.addEventListener('scroll', () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.scroller);
  }

  /** Lists the functions that have weight and match the search. */
  list(weights, matches) {
    if (weights === this.weights && matches === this.matches)
      return;
    this.weights = weights;
    this.matches = matches;
    this.order = [];
    weights.functionTotal.forEach((total, func) => {
      if (total && profile.kindOf(func) !== PROCESS && (!matches || matches[func]))
        this.order.push(func);
    });
    this.sort();
  }

  sortBy(column) {
    this.descending = column === this.column ? !this.descending :
      column === 'self' || column === 'total';
    this.column = column;
    this.sort();
    this.draw();
  }

  sort() {
    const { functionSelf, functionTotal } = this.weights;
    const { compare } = new Intl.Collator('en');
    const ascending = {
      self: (a, b) => functionSelf[a] - functionSelf[b],
      total: (a, b) => functionTotal[a] - functionTotal[b],
      name: (a, b) => compare(profile.nameOf(a), profile.nameOf(b)),
      module: (a, b) =>
        compare(baseName(profile.moduleOf(a)), baseName(profile.moduleOf(b))),
    }[this.column];
    const sign = this.descending ? -1 : 1;

    this.order.sort(
      (a, b) => sign * ascending(a, b) || functionTotal[b] - functionTotal[a] || a - b);
    this.scroller.scrollTop = 0;
    for (const heading of byId('columns').children) {
      heading.ariaSort = heading.dataset.column !== this.column ? 'none' :
        this.descending ? 'descending' : 'ascending';
    }
  }

  choose(func) {
    const { scroller } = this;
    const row = this.order.indexOf(func);

    this.spacer.style.height = `${this.order.length * TABLE_ROW_HEIGHT}px`;
    if (func !== this.chosen && row >= 0) {
      scroller.scrollTop =
        offsetShowing(row, TABLE_ROW_HEIGHT, scroller.scrollTop, scroller.clientHeight);
    }
    this.chosen = func;
    this.draw();
  }

  move(_across, down) {
    const next = this.order[this.order.indexOf(this.chosen) + down];

    if (next)
      this.onChoose(next);
  }

  draw() {
    const first = Math.floor(this.scroller.scrollTop / TABLE_ROW_HEIGHT);
    const count = Math.ceil(this.scroller.clientHeight / TABLE_ROW_HEIGHT) + 1;

    this.spacer.style.paddingTop = `${first * TABLE_ROW_HEIGHT}px`;
    fill(this.spacer, this.order.slice(first, first + count).map((func) => this.row(func)));
  }

  row(func) {
    const { functionSelf, functionTotal, sum, type } = this.weights;
    const name = profile.nameOf(func), module = profile.moduleOf(func);
    const figure = (value) => {
      const cell = element('div', 'figure', element('span', '', formatValue(value, type)),
        element('span', 'share', formatShare(value, sum)));

      cell.style.setProperty('--share', `${100 * value / sum}%`);
      return cell;
    };
    const row = element('div', 'row', figure(functionSelf[func]), figure(functionTotal[func]),
      element('div', 'name', swatch(profile.kindOf(func)), name),
      element('div', 'module', baseName(module)));

    row.setAttribute('role', 'row');
    for (const cell of row.children)
      cell.setAttribute('role', 'gridcell');
    row.ariaSelected = String(func === this.chosen);
    row.dataset.func = func;
    row.title = `${name}\n${module}`;
    return row;
  }
}
