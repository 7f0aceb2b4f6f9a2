// A menu that picks threads: all that share a name, or one id among them.

class ThreadFilter {
  /** `names` and `ids` are columns of the threads table; `plural` is such as "threads". */
  constructor(menu, names, ids, plural) {
    this.menu = menu;
    this.names = names;
    this.ids = ids;
    this.plural = plural;
  }

  /** A choice is "", "NAME" or "NAME.ID", where NAME is the number of a string. */
  test(choice) {
    const [name, id] = choice.split('.').map(Number);

    return (thread) => !choice ||
      (this.names[thread] === name && (id === undefined || this.ids[thread] === id));
  }

  /** Offers the threads of the samples that pass `offered`, heaviest first. */
  offer(type, offered, choice) {
    const { samples } = profile;
    const groups = new Map();
    let sum = 0;

    type.values.forEach((value, sample) => {
      const thread = samples.thread[sample];

      if (!offered(sample))
        return;
      const name = this.names[thread], id = this.ids[thread];
      if (!groups.has(name))
        groups.set(name, { name, value: 0, members: new Map() });
      const group = groups.get(name);
      group.members.set(id, (group.members.get(id) ?? 0) + value);
      group.value += value;
      sum += value;
    });

    const options = [new Option(`All ${this.plural}`, '')];
    const add = (label, value, key) =>
      options.push(new Option(`${label} · ${formatShare(value, sum)}`, key));
    for (const group of [...groups.values()].sort((a, b) => b.value - a.value)) {
      const name = profile.strings[group.name] || '(no name)';
      const members = [...group.members].sort((a, b) => b[1] - a[1]);

      if (members.length === 1) {
        add(members[0][0] ? `${name} ${members[0][0]}` : name, group.value, group.name);
        continue;
      }
      add(`${name}, ${members.length} ${this.plural}`, group.value, group.name);
      for (const [id, value] of members)
        add(`\u2003${name} ${id}`, value, `${group.name}.${id}`);
    }
    if (choice && !options.some(({ value }) => value === choice))
      add(profile.strings[parseInt(choice, 10)] || '(no name)', 0, choice);
    fill(this.menu, options);
    this.menu.value = choice;
    this.menu.hidden = options.length <= 2 && !choice;
  }
}
