// The keyboard. The help in page.html lists these keys.

function keyActions(app) {
  const { address } = app;
  const graph = () => Object.values(app.graphs)
    .find(({ scroller }) => scroller === document.activeElement) ?? app.graph;
  const target = () => graph().cursor ?? graph().focus;
  const move = (across, down) =>
    (document.activeElement === app.table.scroller ? app.table : graph()).move(across, down);
  const zoom = (box) => {
    if (box) {
      app.zoom(graph(), box);
      graph().select(box);
    }
  };

  return {
    ArrowLeft: () => move(-1, 0),
    ArrowRight: () => move(1, 0),
    ArrowUp: () => move(0, -1),
    ArrowDown: () => move(0, 1),
    Enter: () => zoom(graph().cursor),
    Backspace: () => zoom(graph().focus?.parent),
    Escape: () => {
      graph().setCursor(null);
      address.change(address.choices.search ? { search: '' } : { [graph().id]: '' });
    },
    '/': () => byId('search').select(),
    n: () => graph().nextMatch(1),
    N: () => graph().nextMatch(-1),
    c: () => app.inspect(target()?.func),
    y: () => navigator.clipboard?.writeText(target()?.name ?? ''),
    1: () => address.change({ view: 'flame' }),
    2: () => address.change({ view: 'inverted' }),
    3: () => address.change({ view: 'functions' }),
    s: () => byId('strip').focus(),
    t: () => app.theme.toggle(),
    '?': () => byId('help').showModal(),
  };
}

function listenToKeys(app) {
  const actions = new Map(Object.entries(keyActions(app)));
  const actionFor = ({ key, target, ctrlKey, metaKey, altKey }) => {
    if (byId('help').open)
      return key === '?' && (() => byId('help').close());
    // The browser's own search cannot see into a canvas.
    if (ctrlKey || metaKey || altKey)
      return key === 'f' && !altKey && actions.get('/');
    if (target === byId('search')) {
      return (key === 'Enter' || key === 'Escape') && (() => {
        app.focusView();
        actions.get(key === 'Enter' ? 'n' : key)();
      });
    }
    if (target.tagName === 'SELECT' || (target.tagName === 'BUTTON' && key === 'Enter'))
      return null;
    return actions.get(key);
  };

  addEventListener('keydown', (event) => {
    const action = actionFor(event);

    if (action) {
      event.preventDefault();
      action();
    }
  });
}
