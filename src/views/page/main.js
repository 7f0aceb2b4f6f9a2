// Connects the controls, and starts the page.

function listenToControls(app) {
  const { address } = app;
  const on = (id, type, act) => byId(id).addEventListener(type, (event) => act(event.target));

  for (const view of VIEWS)
    on(`tab-${view}`, 'click', () => address.change({ view }));
  on('search', 'input', ({ value }) => address.change({ search: value }, true));
  on('type', 'change', ({ value }) => address.change({ type: value }));
  on('cgroup', 'change', ({ value }) => address.change({ cgroup: value, process: '', thread: '' }));
  on('process', 'change', ({ value }) => address.change({ process: value, thread: '' }));
  on('thread', 'change', ({ value }) => address.change({ thread: value }));
  on('back', 'click', () => history.back());
  on('inspect', 'click', () => app.inspect(app.graph.focus.func));
  on('theme', 'click', () => app.theme.toggle());
  on('open-help', 'click', () => byId('help').showModal());
  on('close-help', 'click', () => byId('help').close());
  on('help', 'click', (target) => target === byId('help') && target.close());
}

/** Moving to a screen of another density resizes no element. */
function watchPixelRatio(app) {
  matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener('change', () => {
    app.update();
    watchPixelRatio(app);
  }, { once: true });
}

function start() {
  const app = new App();

  showHeader();
  fill(byId('type'), profile.types.map(({ name, unit }, index) =>
    new Option(unit && unit !== 'count' ? `${name} (${unit})` : name, index)));
  byId('type').hidden = profile.types.length < 2;
  listenToControls(app);
  listenToKeys(app);
  watchPixelRatio(app);
  app.update();
}

start();
