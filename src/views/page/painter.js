// Draws the rows of a layout that are in sight.

const ROW_HEIGHT = 20;
const LABEL_PADDING = 5;
const NARROWEST_LABEL = 28;

class Painter {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext('2d');
    this.ratio = 1;
    this.labels = new Labels(this.context);
  }

  clear(width, height, palette) {
    const { canvas, context } = this;

    this.ratio = devicePixelRatio;
    // Setting a canvas's size also clears it.
    canvas.width = Math.round(width * this.ratio);
    canvas.height = Math.round(height * this.ratio);
    canvas.style.width = `${canvas.width / this.ratio}px`;
    canvas.style.height = `${canvas.height / this.ratio}px`;
    context.scale(this.ratio, this.ratio);
    context.font = palette.font;
    context.textBaseline = 'middle';
  }

  /** Keeps edges on the screen's own pixels, where they are sharp. */
  snap(position) {
    return Math.round(position * this.ratio) / this.ratio;
  }

  bar(left, right, top, colour) {
    const x = this.snap(left), width = this.snap(right) - x;

    this.context.fillStyle = colour;
    this.context.fillRect(x, this.snap(top), width > 3 ? width - this.snap(1) : width,
      this.snap(ROW_HEIGHT - 1));
  }

  /** `matches` marks the functions that a search found, and is null without a search. */
  row(layout, depth, top, palette, matches) {
    const { context } = this;

    for (const box of layout.rows[depth] ?? []) {
      const left = layout.x(box.start), right = layout.x(box.start + box.value);
      const matched = matches?.[box.func];
      const faded = matches ? !matched : depth < layout.focus.depth;

      context.globalAlpha = faded ? 0.3 : 1;
      this.bar(left, right, top, palette.fillOf(box, matched));
      if (right - left < NARROWEST_LABEL)
        continue;
      context.globalAlpha = faded ? 0.75 : 1;
      context.fillStyle = faded ? palette.text : palette.labelOf(box, matched);
      context.fillText(this.labels.fit(box.name, right - left - LABEL_PADDING - 3),
        left + LABEL_PADDING, top + ROW_HEIGHT / 2);
    }
    context.globalAlpha = 1;
    for (const box of layout.rows[depth - 1] ?? []) {
      const remainder = layout.remainderOf(box);

      if (remainder)
        this.bar(layout.x(remainder[0]), layout.x(remainder[1]), top, palette.remainder);
    }
  }
}
