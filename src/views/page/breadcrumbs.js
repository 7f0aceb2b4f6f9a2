// The way from the root to the zoomed box.

const LAST_CRUMBS = 4;

function showBreadcrumbs(focus, onChoose) {
  const path = focus.path();
  const hidden = path.length - 1 - LAST_CRUMBS;
  const crumb = (box, text = box.name, className = '') => {
    const button = element('button', '', text);

    button.title = box.name;
    button.addEventListener('click', () => onChoose(box));
    return element('li', className, button);
  };

  fill(byId('crumbs'), hidden < 2 ? path.map((box) => crumb(box)) : [
    crumb(path[0]),
    crumb(path[hidden], `${formatCount(hidden)} more`, 'more'),
    ...path.slice(-LAST_CRUMBS).map((box) => crumb(box)),
  ]);
}
