// The strip that shows the value over time, and picks a range of it. Times are in microseconds.

const MOST_BARS = 200;

/** A choice is "", or "FROM,TO" in seconds, as `report --time` takes it. Null is all the time. */
function parseRange(choice) {
  const [from, to] = choice.split(',').map((seconds) => Math.round(seconds * 1e6));

  return profile.times && from >= 0 && to > from ? { from, to } : null;
}

class Timeline {
  constructor(address) {
    const last = profile.times.reduce((a, b) => Math.max(a, b), 0);
    const length = Math.max(profile.duration / 1e3, last + 1);
    // With only a few samples in each, bars would differ by chance.
    const least = length / Math.min(MOST_BARS, Math.max(10, profile.samples.count / 8));
    const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));

    this.address = address;
    this.canvas = byId('strip');
    this.step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    this.count = Math.ceil(length / this.step);
    this.bars = this.matched = new Float64Array(this.count);
    this.range = this.dragged = this.palette = null;
    byId('timeline').hidden = false;
    byId('all-time').addEventListener('click', () => address.change({ time: '' }));
    this.listenToPointer();
    this.canvas.addEventListener('keydown', (event) => this.onKey(event));
    new ResizeObserver(() => this.paint()).observe(this.canvas);
  }

  /** `holds` marks the stacks that match the search, or is null. */
  weigh(type, hasThread, holds) {
    const { samples, times } = profile;

    this.bars = new Float64Array(this.count);
    this.matched = new Float64Array(this.count);
    type.values.forEach((value, sample) => {
      const bar = Math.floor(times[sample] / this.step);

      if (bar < 0 || !hasThread(samples.thread[sample]))
        return;
      this.bars[bar] += value;
      this.matched[bar] += holds?.[samples.stack[sample]] ? value : 0;
    });
  }

  show(range, palette) {
    this.range = range;
    this.palette = palette;
    this.paint();
  }

  paint() {
    const { canvas, count, palette, step } = this;
    const range = this.dragged ?? this.range;
    const width = canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    const height = canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const context = canvas.getContext('2d'), tallest = Math.max(...this.bars) || 1;
    const xOf = (bar) => Math.round(bar * width / count), gap = width > 4 * count ? 1 : 0;
    const paintBars = (values, colour) => {
      context.fillStyle = colour;
      values.forEach((value, bar) => {
        const inside = !range || ((bar + 1) * step > range.from && bar * step < range.to);

        context.globalAlpha = inside ? 1 : 0.3;
        context.fillRect(xOf(bar), height, xOf(bar + 1) - xOf(bar) - gap,
          -Math.ceil(value / tallest * height));
      });
    };

    if (!palette)
      return;
    paintBars(this.bars, palette.kinds[0][2]);
    paintBars(this.matched, palette.match[2]);
    if (range) {
      context.globalAlpha = 1;
      context.strokeStyle = palette.text;
      context.strokeRect(xOf(range.from / step) + 0.5, 0.5,
        xOf(range.to / step) - xOf(range.from / step) - 1, height - 1);
    }
    byId('range').textContent =
      `${(range?.from ?? 0) / 1e6} s to ${(range?.to ?? count * step) / 1e6} s`;
    byId('all-time').disabled = !range;
  }

  /** From bar `first` to bar `last`, both included. */
  span(first, last) {
    const within = (bar) => Math.max(0, Math.min(bar, this.count - 1));

    return { from: within(Math.min(first, last)) * this.step,
      to: (within(Math.max(first, last)) + 1) * this.step };
  }

  choose({ from, to }, minor) {
    this.address.change({ time: `${from / 1e6},${to / 1e6}` }, minor);
  }

  listenToPointer() {
    const { canvas } = this;
    const barAt = ({ offsetX }) => Math.floor(offsetX / canvas.clientWidth * this.count);
    const drag = (range) => {
      this.dragged = range;
      this.paint();
    };
    let anchor = 0;

    canvas.addEventListener('pointerdown', (event) => {
      if (event.button)
        return;
      anchor = barAt(event);
      canvas.setPointerCapture(event.pointerId);
      drag(this.span(anchor, anchor));
    });
    canvas.addEventListener('pointermove', (event) =>
      this.dragged && drag(this.span(anchor, barAt(event))));
    canvas.addEventListener('pointerup', () => {
      if (this.dragged)
        this.choose(this.dragged, false);
      drag(null);
    });
    canvas.addEventListener('pointercancel', () => drag(null));
  }

  onKey(event) {
    const { range, step, count } = this;
    const by = { ArrowLeft: -1, ArrowRight: 1, Home: -count, End: count }[event.key];

    if (event.key === 'Escape' && range) {
      this.address.change({ time: '' });
    } else if (!by || event.altKey || event.ctrlKey || event.metaKey) {
      return;
    } else if (!range) {
      const bars = this.matched.some(Boolean) ? this.matched : this.bars;
      const tallest = bars.indexOf(Math.max(...bars));

      this.choose(this.span(tallest, tallest), false);
    } else {
      const first = Math.floor(range.from / step), last = Math.ceil(range.to / step) - 1;
      const shift = Math.max(-first, Math.min(by, count - 1 - last));

      this.choose(event.shiftKey ? this.span(first, Math.max(first, last + by)) :
        this.span(first + shift, last + shift), true);
    }
    event.preventDefault();
    event.stopPropagation();
  }
}
