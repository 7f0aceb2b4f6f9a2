// Brings every part of the page in line with the user's choices.

const VIEWS = ['flame', 'inverted', 'functions'];

class App {
  constructor() {
    const { threads } = profile;

    this.address = new Address(() => this.update());
    this.theme = new Theme(() => this.update());
    this.tooltip = new Tooltip();
    this.table = new FunctionTable((func) => this.chooseFunction(func, true));
    this.graphs = {
      flame: new Graph('flame', this),
      inverted: new Graph('inverted', this),
      callers: new Graph('callers', this, true),
      callees: new Graph('callees', this),
    };
    this.processes = new ThreadFilter(byId('process'), threads.process, threads.pid, 'processes');
    this.threads = new ThreadFilter(byId('thread'), threads.name, threads.tid, 'threads');
    this.cgroups = new ThreadFilter(byId('cgroup'), threads.cgroup, new Uint8Array(threads.count),
      'cgroups');
    this.timeline = profile.times && new Timeline(this.address);
    this.cache = new Map();
    this.view = '';
    this.weights = this.matches = null;
    // The graph that the breadcrumbs and the keys act on.
    this.graph = this.graphs.flame;
  }

  /** Calls `make` only when `inputs` differ from the last time. */
  cached(name, inputs, make) {
    if (!this.cache.get(name)?.inputs.every((input, at) => input === inputs[at]))
      this.cache.set(name, { inputs, result: make() });
    return this.cache.get(name).result;
  }

  update() {
    const { view, type, process, thread, cgroup, time, search } = this.address.choices;

    this.weights = this.cached('weights', [type, process, thread, cgroup, time], () => this.weigh());
    this.matches = this.cached('matches', [search], () => findFunctions(search));
    byId('matched').textContent = this.cached('matched', [this.matches, this.weights],
      () => describeMatches(this.matches, this.weights));
    if (byId('search').value !== search)
      byId('search').value = search;
    if (this.timeline) {
      this.cached('bars', [type, process, thread, cgroup, this.matches], () => this.timeline.weigh(
        this.weights.type, this.threadTest(), this.matches && markStacks(this.matches)));
      this.timeline.show(parseRange(time), this.theme.palette);
    }

    this.showView(VIEWS.includes(view) ? view : VIEWS[0]);
    if (this.view === 'functions')
      this.showFunctions();
    else
      this.showGraph(this.graph, 0, this.view === 'inverted');
    this.showZoom();
  }

  threadTest({ cgroup, process, thread } = this.address.choices) {
    const tests = [this.cgroups.test(cgroup), this.processes.test(process),
      this.threads.test(thread)];

    return (id) => tests.every((test) => test(id));
  }

  /** Tests samples against the choices, but for those that are `waived`. */
  sampleTest(waived = {}) {
    const { threads, samples, times } = profile;
    const choices = { ...this.address.choices, ...waived };
    const hasThread = this.threadTest(choices), range = parseRange(choices.time);
    const chosen = threads.tid.map((_, id) => hasThread(id) ? 1 : 0);

    return (sample) => chosen[samples.thread[sample]] &&
      (!range || (times[sample] >= range.from && times[sample] < range.to));
  }

  weigh() {
    const { type: chosen, process, thread, cgroup } = this.address.choices;
    const { types } = profile;
    const type = types[parseInt(chosen, 10)] ?? types[profile.defaultType];
    // Beside other events, `samples` counts only the ticks of the CPU clock.
    const isOtherEvent = types.length > 2 && types[1].name === 'cpu' && types.indexOf(type) > 1;
    const counts = isOtherEvent ? undefined :
      types.find(({ name, unit }) => name === 'samples' && unit === 'count');
    const hasSample = this.sampleTest();
    const weights = new Weights(type, hasSample);

    byId('type').value = types.indexOf(type);
    this.cgroups.offer(type, this.sampleTest({ cgroup: '', process: '', thread: '' }), cgroup);
    this.processes.offer(type, this.sampleTest({ process: '', thread: '' }), process);
    this.threads.offer(type, this.sampleTest({ thread: '' }), thread);
    showSummary(weights, counts === type ? weights : counts && new Weights(counts, hasSample));
    showLegend(weights);
    byId('empty').textContent = profile.samples.count ?
      'No samples have a value under these choices.' : 'This profile holds no samples.';
    return weights;
  }

  showView(view) {
    const empty = !this.weights.sum;

    for (const name of VIEWS) {
      byId(name).hidden = name !== view || empty;
      byId(`tab-${name}`).ariaPressed = String(name === view);
    }
    byId('empty').hidden = !empty;
    byId('trail').hidden = empty;
    if (view !== this.view) {
      this.graph.setCursor(null);
      this.graph = this.graphs[view] ?? this.graphs.callees;
      this.view = view;
      if (document.activeElement !== byId('search'))
        this.focusView();
    }
  }

  focusView() {
    (this.view === 'functions' ? this.table : this.graph).scroller.focus();
  }

  showGraph(graph, func, towardsCallers) {
    const tree = this.cached(graph.id, [this.weights, func],
      () => new Tree(this.weights, func, towardsCallers));

    graph.show(tree, tree.find(decodeZoom(this.address.choices[graph.id])));
  }

  showFunctions() {
    const { table, weights } = this;
    const chosen = Number(this.address.choices.func);

    table.list(weights, this.matches);
    const func = weights.functionTotal[chosen] ? chosen : table.order[0] ?? 0;
    table.choose(func);
    byId('neighbours').hidden = byId('trail').hidden = !func;
    if (func) {
      this.showGraph(this.graphs.callers, func, true);
      this.showGraph(this.graphs.callees, func, false);
    }
  }

  showZoom() {
    const { graph } = this;

    if (!graph.focus)
      return;
    showBreadcrumbs(graph.focus, (box) => this.zoom(graph, box));
    byId('zoomed').textContent = this.weights.describe(graph.focus.value);
    byId('back').disabled = !this.address.steps;
    byId('inspect').hidden = !graph.focus.parent || graph.focus.kind === PROCESS;
  }

  zoom(graph, box) {
    this.graph = graph;
    this.address.change({ [graph.id]: encodeZoom(box) });
  }

  chooseFunction(func, minor) {
    this.address.change(
      { view: 'functions', func: String(func), callers: '', callees: '' }, minor);
  }

  /** Opens the callers and callees of a function. */
  inspect(func) {
    if (func && profile.kindOf(func) !== PROCESS)
      this.chooseFunction(func, false);
  }

  point(graph, box, x, y) {
    this.tooltip.show(graph.tree, box, x, y);
  }
}
