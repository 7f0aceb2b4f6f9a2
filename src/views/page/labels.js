// Fits names into boxes. The end of a qualified name says the most, so its start goes first.

// What compilers add after a dot is no name of its own: "parse.cold", "main.func1".
const QUALIFIER_END = /::|\/|\.(?!cold|isra|part|constprop|lto_priv|llvm|localalias|func\d|\d)/g;

/** Puts "…" for what stands between angle brackets, where those pair up. */
function withoutTemplateArguments(name) {
  let depth = 0, short = '';

  for (const piece of name.split(/([<>])/)) {
    if (piece === '>' && --depth < 0)
      return name;
    if (!depth)
      short += piece === '>' ? '…>' : piece;
    if (piece === '<')
      depth++;
  }
  return depth ? name : short;
}

/** A name, then ever shorter forms of it. */
function formsOf(name) {
  const address = name.match(/\+0x[0-9a-f]+$/);

  if (address)
    return [name, `…${address[0]}`];
  const short = withoutTemplateArguments(name);
  // Parameters end the name. "gc.(*Work).put" and "a::(anonymous namespace)::b" have none.
  const qualified = short.split(/(?<=[^.:])\(/)[0];
  const tails = [...qualified.matchAll(QUALIFIER_END)]
    .map((end) => short.slice(end.index + end[0].length));

  return [name, short, ...tails.filter(Boolean).map((tail) => `…${tail}`)];
}

class Labels {
  constructor(context) {
    this.context = context;
    this.widths = new Map();
    this.forms = new Map();
  }

  widthOf(text) {
    if (!this.widths.has(text))
      this.widths.set(text, this.context.measureText(text).width);
    return this.widths.get(text);
  }

  fit(name, room) {
    if (!this.forms.has(name))
      this.forms.set(name, formsOf(name));
    const forms = this.forms.get(name);
    const at = forms.findIndex((form) => this.widthOf(form) <= room);
    const characters = (form) => [...form.replace(/^…/, '')];

    if (at < 0) {
      const start = this.take(characters(forms[forms.length - 1]), room);
      return start.length > 1 ? `${start.join('')}…` : '';
    }
    // "…run" says little in a box that has room for "…WrapperPass::run".
    if (at > 1 && this.widthOf(forms[at]) < room / 2)
      return `…${this.take(characters(forms[at - 1]).reverse(), room).reverse().join('')}`;
    return forms[at];
  }

  /** The first characters that fit beside a "…". */
  take(characters, room) {
    let used = this.widthOf('…');

    return characters.filter((character) => (used += this.widthOf(character)) <= room);
  }
}
