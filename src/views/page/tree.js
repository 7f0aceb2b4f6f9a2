// The boxes of a graph. A box stands for a set of stacks, and finds its children only when it is
// wide enough to draw: a whole inverted tree can be fifty times the size of the profile.

class Box {
  constructor(parent, key) {
    this.parent = parent;
    this.key = key;
    this.func = key >> 1;
    this.depth = parent ? parent.depth + 1 : 0;
    // Its place and width, as weights.
    this.start = 0;
    this.value = 0;
    // Its stacks, as a range of the tree's entries.
    this.first = 0;
    this.count = 0;
    this.children = null;
  }

  get name() {
    return this.func ? profile.nameOf(this.func) : 'all';
  }

  get kind() {
    return this.func ? profile.kindOfKey(this.key) : PROCESS;
  }

  /** The boxes from the root down to this one. */
  path() {
    const boxes = [];

    for (let box = this; box; box = box.parent)
      boxes.push(box);
    return boxes.reverse();
  }
}

class Tree {
  /** The root is `func`, or with 0 the whole profile; children are its callers or callees. */
  constructor(weights, func, towardsCallers) {
    const { stacks, functions } = profile;

    this.weights = weights;
    this.towardsCallers = towardsCallers;
    this.entryStack = new Uint32Array(1024);
    this.entryWeight = new Float64Array(1024);
    this.entryCount = 0;
    // Both are empty between calls.
    this.pendingWeight = new Float64Array(stacks.count);
    this.childByKey = new Array(functions.count * 2).fill(null);

    this.root = new Box(null, func * 2 + (profile.kindOf(func) === INLINED ? 1 : 0));
    for (let stack = 0; stack < stacks.count; stack++) {
      if (func ? stacks.func[stack] === func && stacks.outermost[stack] : !stack) {
        this.reserve(1);
        this.addEntry(this.root, stack, weights.total[stack]);
      }
    }
  }

  /** Gives the index of the first of `count` new entries. */
  reserve(count) {
    const first = this.entryCount;

    this.entryCount += count;
    if (this.entryCount > this.entryStack.length) {
      const { entryStack, entryWeight } = this;

      this.entryStack = new Uint32Array(this.entryCount * 2);
      this.entryWeight = new Float64Array(this.entryCount * 2);
      this.entryStack.set(entryStack);
      this.entryWeight.set(entryWeight);
    }
    return first;
  }

  addEntry(box, stack, weight) {
    this.entryStack[box.first + box.count] = stack;
    this.entryWeight[box.first + box.count++] = weight;
    box.value += weight;
  }

  eachStack(box, visit) {
    for (let entry = box.first; entry < box.first + box.count; entry++)
      visit(this.entryStack[entry], this.entryWeight[entry]);
  }

  /** The distinct stacks one step from those of `box`, with weights in `pendingWeight`. */
  step(box) {
    const { parent, firstChild, nextSibling } = profile.stacks;
    const { pendingWeight, weights } = this;
    const reached = [];
    const reach = (stack, weight) => {
      if (!stack || !weight)
        return;
      if (!pendingWeight[stack])
        reached.push(stack);
      pendingWeight[stack] += weight;
    };

    if (!this.towardsCallers) {
      this.eachStack(box, (stack) => {
        for (let child = firstChild[stack]; child; child = nextSibling[child])
          reach(child, weights.total[child]);
      });
    } else if (box.func) {
      this.eachStack(box, (stack, weight) => reach(parent[stack], weight));
    } else {
      weights.self.forEach((weight, stack) => reach(stack, weight));
    }
    return reached;
  }

  /** Widest first. */
  childrenOf(box) {
    if (box.children)
      return box.children;
    const { key } = profile.stacks;
    const { childByKey, pendingWeight } = this;
    const reached = this.step(box), children = [];

    for (const stack of reached) {
      if (!childByKey[key[stack]])
        children.push(childByKey[key[stack]] = new Box(box, key[stack]));
      childByKey[key[stack]].count++;
    }
    for (const child of children) {
      child.first = this.reserve(child.count);
      child.count = 0;
    }
    for (const stack of reached) {
      this.addEntry(childByKey[key[stack]], stack, pendingWeight[stack]);
      pendingWeight[stack] = 0;
    }
    children.sort((a, b) => b.value - a.value || a.key - b.key);
    let start = box.start;
    for (const child of children) {
      childByKey[child.key] = null;
      child.start = start;
      start += child.value;
    }
    return box.children = children;
  }

  /** Follows keys from the root, as far as they lead. */
  find(keys) {
    let box = this.root;

    for (const key of keys) {
      const child = this.childrenOf(box).find((candidate) => candidate.key === key);

      if (!child)
        break;
      box = child;
    }
    return box;
  }

  selfOf(box) {
    let self = 0;

    this.eachStack(box, (stack) => self += this.weights.self[stack]);
    return self;
  }

  /** The source lines at which the box's frames stood, as [frame, weight], heaviest first. */
  linesOf(box) {
    const lines = new Map();

    this.eachStack(box, (stack, weight) => {
      const frame = profile.stacks.frame[stack];

      if (profile.frames.file[frame] && weight)
        lines.set(frame, (lines.get(frame) ?? 0) + weight);
    });
    return [...lines].sort((a, b) => b[1] - a[1]);
  }
}
