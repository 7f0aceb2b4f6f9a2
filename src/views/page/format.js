// Numbers and names, as people read them.

const NANOSECONDS_IN = new Map([
  ['nanoseconds', 1], ['microseconds', 1e3], ['milliseconds', 1e6], ['seconds', 1e9],
]);
const TIME_STEPS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9, min: 60e9, h: 3600e9 };
const BYTE_STEPS = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, PiB: 2 ** 50 };

function formatCount(count) {
  return count.toLocaleString('en-US');
}

function formatScaled(value, steps) {
  const units = Object.keys(steps);
  const unit = units.filter((name) => steps[name] <= value).pop() ?? units[0];
  const scaled = value / steps[unit];
  const decimals = unit === units[0] || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;

  return value ? `${scaled.toFixed(decimals)} ${unit}` : '0';
}

/** A count is a bare number, for a column whose heading says what is counted. */
function formatValue(value, type) {
  if (NANOSECONDS_IN.has(type.unit))
    return formatScaled(value * NANOSECONDS_IN.get(type.unit), TIME_STEPS);
  return type.unit === 'bytes' ? formatScaled(value, BYTE_STEPS) : formatCount(value);
}

/** "12 samples", "1.50 ms". */
function formatAmount(value, type) {
  const text = formatValue(value, type);

  if (NANOSECONDS_IN.has(type.unit) || type.unit === 'bytes')
    return text;
  const noun = type.unit && type.unit !== 'count' ? type.unit : type.name;
  return `${text} ${value === 1 && noun === 'samples' ? 'sample' : noun}`;
}

/** Never rounds a part to nothing, or to the whole. */
function formatShare(part, whole) {
  const percent = 100 * part / whole;

  if (!part || !whole)
    return '0%';
  if (part >= whole)
    return '100%';
  return percent < 0.05 ? '<0.1%' : `${Math.min(percent, 99.9).toFixed(1)}%`;
}

/** Spells out control characters, and those that would reorder the text around them. */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => {
    const hex = character.charCodeAt(0).toString(16).padStart(2, '0');

    return hex.length === 2 ? `\\x${hex}` : `\\u${hex.padStart(4, '0')}`;
  });
}

function baseName(path) {
  return path.slice(path.lastIndexOf('/') + 1);
}
