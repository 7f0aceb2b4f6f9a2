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

    return forms.find((form) => this.widthOf(form) <= room) ??
      this.cut(forms[forms.length - 1].replace(/^…/, ''), room);
  }

  cut(text, room) {
    let used = this.widthOf('…'), kept = '';

    for (const character of text) {
      used += this.widthOf(character);
      if (used > room)
        return kept.length > 1 ? `${kept}…` : '';
      kept += character;
    }
    return text;
  }
}
