// The theme, and the canvas's colours, which come from the style sheet.

const SHADES = 8;

class Palette {
  constructor() {
    const style = getComputedStyle(document.documentElement);
    const read = (name) => style.getPropertyValue(`--${name}`).trim();
    // The style sheet gives a hue, a saturation, a lightness, and how far the hue may stray.
    const shadesOf = (name) => {
      const [hue, saturation, lightness] = read(name).split(' ').map(parseFloat);
      const spread = parseFloat(read(`${name}-spread`)) || 0;

      return Array.from({ length: SHADES }, (_, shade) => {
        const offset = shade / (SHADES - 1) - 0.5;
        const lighter = spread && (shade * 3 % SHADES) - SHADES / 2;

        return `hsl(${hue + offset * spread} ${saturation}% ${lightness + lighter}%)`;
      });
    };

    this.kinds = KINDS.map(shadesOf);
    this.match = shadesOf('match');
    this.font = `12px ${read('sans')}`;
    this.label = read('label');
    this.strongLabel = read('strong-label');
    this.remainder = read('remainder');
    this.text = read('text');
  }

  /** A function keeps its shade in every graph and every profile. */
  fillOf(box, matched) {
    const { name } = box;
    let hash = 0;

    for (let at = Math.max(0, name.length - 24); at < name.length; at++)
      hash = Math.imul(hash + name.charCodeAt(at), 0x9e3779b1);
    return (matched ? this.match : this.kinds[box.kind])[(hash >>> 16) % SHADES];
  }

  labelOf(box, matched) {
    if (matched || box.kind === TRUNCATED)
      return this.strongLabel;
    return box.kind === PROCESS ? this.text : this.label;
  }
}

/** Follows the system's theme until the user picks one. */
class Theme {
  constructor(onChange) {
    const system = matchMedia('(prefers-color-scheme: dark)');

    this.onChange = onChange;
    this.chosen = false;
    this.apply(system.matches);
    system.addEventListener('change', () => {
      if (!this.chosen) {
        this.apply(system.matches);
        onChange();
      }
    });
  }

  apply(dark) {
    this.dark = dark;
    document.documentElement.dataset.theme = dark ? 'dark' : 'light';
    this.palette = new Palette();
  }

  toggle() {
    this.chosen = true;
    this.apply(!this.dark);
    this.onChange();
  }
}
