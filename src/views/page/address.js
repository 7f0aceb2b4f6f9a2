// What the user has chosen lives in the address, so that Back, reloading and links all work.

const NO_CHOICES = {
  view: 'flame', search: '', type: '', process: '', thread: '', func: '', cgroup: '', time: '',
  // The zoom of each graph, as the keys of the boxes that lead to it.
  flame: '', inverted: '', callers: '', callees: '',
};

class Address {
  constructor(onChange) {
    this.onChange = onChange;
    this.read();
    addEventListener('popstate', () => {
      this.read();
      onChange();
    });
  }

  read() {
    const given = new URLSearchParams(location.hash.slice(1));

    this.choices = { ...NO_CHOICES };
    for (const name of Object.keys(NO_CHOICES))
      this.choices[name] = given.get(name) ?? NO_CHOICES[name];
  }

  /** How many times Back stays on this page. */
  get steps() {
    return history.state?.steps ?? 0;
  }

  /** A `minor` change, such as one letter of a search, is no step for Back. */
  change(changes, minor = false) {
    if (Object.entries(changes).every(([name, value]) => this.choices[name] === value))
      return;
    Object.assign(this.choices, changes);
    const made = Object.entries(this.choices)
      .filter(([name, value]) => value !== NO_CHOICES[name]);
    const hash = `#${new URLSearchParams(made)}`;

    try {
      if (minor)
        history.replaceState(history.state, '', hash);
      else
        history.pushState({ steps: this.steps + 1 }, '', hash);
    } catch {
      // Sandboxed frames refuse, and Safari does under key repeat. Only Back suffers.
    }
    this.onChange();
  }
}

function encodeZoom(box) {
  return box.path().slice(1).map(({ key }) => key.toString(36)).join('.');
}

function decodeZoom(text) {
  return text ? text.split('.').map((key) => parseInt(key, 36)) : [];
}
