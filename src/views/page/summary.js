// The header's figures and the legend.

function showHeader() {
  const title = profile.title || 'Profile';

  document.title = `${title} · unspool`;
  byId('title').textContent = byId('title').title = title;
  fill(byId('comments'), profile.comments.map((comment) => element('li', '', comment)));
}

/** `weights` are those on show; `samples` are the same threads' sample counts, or null. */
function showSummary(weights, samples) {
  const facts = [];
  const add = (value, label, className = '') =>
    facts.push(element('li', className, element('b', '', value), ` ${label}`));
  const counted = samples ?? weights;

  if (samples)
    add(formatCount(samples.sum), samples.sum === 1 ? 'sample' : 'samples');
  if (weights.type !== samples?.type)
    add(formatValue(weights.sum, weights.type), weights.type.name);
  if (profile.duration)
    add(formatScaled(profile.duration, TIME_STEPS), 'duration');
  const truncated = counted.truncated();
  // Other tools cut stacks without a mark. Ours is known by the ids that it gives threads.
  if (counted.sum && (truncated || profile.threads.tid.some(Boolean))) {
    add(formatShare(counted.sum - truncated, counted.sum), 'whole stacks',
      truncated > counted.sum / 20 ? 'warning' : '');
    facts[facts.length - 1].title = [...counted.reasons].sort((a, b) => b[1] - a[1])
      .map(([reason, value]) => `${counted.describe(value)} cut: ${profile.strings[reason]}`)
      .join('\n');
  }
  if (weights.type.negatives)
    add(formatCount(weights.type.negatives), 'left out as negative', 'warning');
  if (profile.startTime) {
    const time = new Date(profile.startTime / 1e6).toISOString();

    facts.push(element('li', 'date', `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`));
  }
  fill(byId('summary'), facts);
}

function showLegend(weights) {
  fill(byId('legend'), KINDS.slice(0, PROCESS).map((name, kind) => {
    const value = kind === TRUNCATED ? weights.truncated() : weights.kindSelf[kind];
    const item = element('li', '', swatch(kind), name);

    if (value) {
      item.append(element('span', 'share', formatShare(value, weights.sum)));
      item.title = `${weights.describe(value)} ` +
        (kind === TRUNCATED ? 'in truncated stacks' : `with a leaf in ${name} code`);
    }
    return item;
  }));
}
