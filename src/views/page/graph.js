// One flame graph on the page: its scrolling, its pointer and its cursor. The canvas is only as
// large as the panel, and lies under an empty element that scrolls.

class Graph {
  /** `host` has theme, matches, zoom(), inspect() and point(). */
  constructor(id, host, growsUp = false) {
    const canvas = element('canvas');

    this.id = id;
    this.host = host;
    this.growsUp = growsUp;
    this.painter = new Painter(canvas);
    this.spacer = element('div', 'spacer');
    this.scroller = element('div', growsUp ? 'scroller grows-up' : 'scroller', this.spacer);
    this.scroller.tabIndex = 0;
    this.scroller.setAttribute('role', 'application');
    this.scroller.setAttribute('aria-label', byId(id).dataset.label);
    this.outline = element('div', 'outline');
    byId(id).append(canvas, this.outline, this.scroller);
    this.tree = this.focus = this.layout = null;
    // The box under the pointer, or the one that the keys have reached.
    this.cursor = null;
    this.listen();
  }

  listen() {
    const { scroller, host } = this;
    const onBox = (type, act) => scroller.addEventListener(type, (event) => {
      const box = this.boxUnder(event);

      if (box) {
        event.preventDefault();
        act(box);
      }
    });

    onBox('click', (box) => host.zoom(this, box));
    onBox('contextmenu', (box) => host.inspect(box.func));
    scroller.addEventListener('mousemove', (event) => {
      this.setCursor(this.boxUnder(event), event.clientX, event.clientY);
      scroller.classList.toggle('pointing', Boolean(this.cursor));
    });
    scroller.addEventListener('mouseleave', () => this.setCursor(null));
    scroller.addEventListener('wheel', () => this.setCursor(null), { passive: true });
    scroller.addEventListener('scroll', () => this.draw());
    new ResizeObserver(() => this.draw()).observe(scroller);
  }

  /** How far the root has scrolled out of sight. */
  get offset() {
    return Math.abs(this.scroller.scrollTop);
  }

  set offset(offset) {
    this.scroller.scrollTop = this.growsUp ? -offset : offset;
  }

  topOf(depth) {
    const distance = depth * ROW_HEIGHT - this.offset;

    return this.growsUp ? this.scroller.clientHeight - distance - ROW_HEIGHT : distance;
  }

  boxUnder({ clientX, clientY }) {
    const { left, top, bottom } = this.scroller.getBoundingClientRect();
    const distance = this.offset + (this.growsUp ? bottom - clientY : clientY - top);

    return this.layout?.boxAt(clientX - left, Math.floor(distance / ROW_HEIGHT)) ?? null;
  }

  show(tree, focus) {
    const moved = focus !== this.focus;

    if (tree !== this.tree)
      this.offset = 0;
    this.tree = tree;
    this.focus = focus;
    if (moved) {
      this.layout = null;
      this.setCursor(null);
    }
    this.draw();
    if (moved)
      this.reveal(focus.depth, Math.floor(this.scroller.clientHeight / ROW_HEIGHT / 2));
  }

  /** Scrolls until a row is in sight, with `margin` more beyond it. */
  reveal(depth, margin) {
    for (const row of [depth + margin, depth])
      this.offset = offsetShowing(row, ROW_HEIGHT, this.offset, this.scroller.clientHeight);
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.scroller;
    const { theme: { palette }, matches } = this.host;
    const rowsInSight = Math.ceil(height / ROW_HEIGHT) + 1;

    if (!this.tree || !width)
      return;
    if (this.layout?.width !== width)
      this.layout = new Layout(this.tree, this.focus, width);
    this.layout.extend(Math.max(this.offset / ROW_HEIGHT, this.focus.depth) + 2 * rowsInSight);
    this.spacer.style.height = `${(this.layout.rows.length + 1) * ROW_HEIGHT}px`;

    const first = Math.floor(this.offset / ROW_HEIGHT);
    this.painter.clear(width, height, palette);
    for (let depth = first; depth < first + rowsInSight; depth++)
      this.painter.row(this.layout, depth, this.topOf(depth), palette, matches);
    this.placeOutline();
  }

  /** The outline is an element, so that moving the pointer redraws nothing. */
  placeOutline() {
    const { cursor, layout, outline } = this;

    outline.hidden = !cursor;
    if (!cursor)
      return;
    const left = layout.x(cursor.start);
    outline.style.left = `${left}px`;
    outline.style.top = `${this.topOf(cursor.depth)}px`;
    outline.style.width = `${Math.max(2, layout.x(cursor.start + cursor.value) - left - 1)}px`;
    outline.style.height = `${ROW_HEIGHT - 1}px`;
  }

  setCursor(box, x = 0, y = 0) {
    this.cursor = box;
    this.placeOutline();
    this.host.point(this, box, x, y);
  }

  /** Puts the cursor on a box, as the keys do. */
  select(box) {
    if (!box)
      return;
    this.reveal(box.depth, 1);
    const { left, top } = this.scroller.getBoundingClientRect();
    this.setCursor(box, left + this.layout.x(box.start),
      top + this.topOf(box.depth) + ROW_HEIGHT / 2);
  }

  /** `down` is towards the bottom of the screen. */
  move(across, down) {
    if (!this.layout?.rows.length)
      return;
    this.select(this.cursor ?
      this.layout.neighbour(this.cursor, across, this.growsUp ? -down : down) : this.focus);
  }

  /** Steps through the drawn boxes that match the search, widest first. */
  nextMatch(step) {
    const { matches } = this.host;
    const found = (this.layout?.rows ?? []).flat().filter((box) => matches?.[box.func]);
    const at = found.sort((a, b) => b.value - a.value).indexOf(this.cursor);

    this.select(found[at < 0 ? 0 : (at + step + found.length) % found.length]);
  }
}
