// Finding functions by name.

/** Case matters only if the pattern has a capital, escapes such as \S aside. */
function compileSearch(pattern) {
  const flags = /\p{Lu}/u.test(pattern.replace(/\\./g, '')) ? '' : 'i';
  const plain = new RegExp(pattern.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), flags);

  try {
    return { expression: new RegExp(pattern, flags), plain };
  } catch {
    return { expression: plain, plain };
  }
}

/**
 * Marks the functions that match; null for an empty pattern. Names such as `operator++` and
 * `[truncated]` are what people paste, so a pattern is plain text where it is no regular
 * expression, is a whole name, or matches nothing as an expression.
 */
function findFunctions(pattern) {
  if (!pattern)
    return null;
  const { expression, plain } = compileSearch(pattern);
  const mark = (test) => Uint8Array.from(profile.functions.name,
    (name, func) => func && test.test(profile.strings[name]) ? 1 : 0);
  const marked = mark(profile.strings.includes(pattern) ? plain : expression);

  return marked.includes(1) ? marked : mark(plain);
}

function describeMatches(matches, weights) {
  if (!matches)
    return '';
  const count = matches.reduce(
    (sum, matched, func) => sum + (matched && weights.functionTotal[func] ? 1 : 0), 0);

  return !count ? 'No match' : `${formatShare(weights.holding(matches), weights.sum)} in ` +
    `${formatCount(count)} ${count === 1 ? 'function' : 'functions'}`;
}
