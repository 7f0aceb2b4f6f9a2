-- run: luajit $SRC $SECONDS metamethods
-- why: each mode is one kind of LuaJIT frame, or one way between them
local ffi = require("ffi")
ffi.cdef([[
void qsort(void *base, size_t count, size_t size, int (*compare)(const void *, const void *));
double cbrt(double x);
]])
local modes, sink = {}, {}

local function leaf(x)
  for i = 1, 40 do x = x + i % 7 end
  return x
end

function modes.metamethods()
  local object = setmetatable({}, {
    __index = function(_, key) return 1 + leaf(key) end,
    __add = function(_, other) return 1 + leaf(other) end,
    __lt = function() return leaf(1) > 0 end,
    __call = function(_, x) return 1 + leaf(x) end,
  })
  for i = 1, 500 do sink[1] = object < object and object[i] + (object + i) + object(i) end
end

local function gather(...) return select("#", ...) + leaf((...)) end
local function fail(x) error(leaf(x) and sink) end

function modes.protected()
  for i = 1, 500 do
    pcall(gather, i, 2, 3)
    xpcall(gather, print, i)
    if i % 50 == 0 then pcall(fail, i) end
  end
end

local function produce()
  while true do coroutine.yield(1 + leaf(1)) end
end

local function relay()
  local source = coroutine.create(produce)
  while true do coroutine.yield(coroutine.resume(source)) end
end

function modes.coroutines()
  local pull = coroutine.wrap(relay)
  for _ = 1, 500 do pull() end
end

local function compare(a, b) return leaf(1) > 0 and a < b end
local function compare_ints() return leaf(1) % 3 - 1 end
local callback = ffi.cast("int (*)(const void *, const void *)", compare_ints)

function modes.callbacks()
  local numbers = {}
  for i = 1, 100 do numbers[i] = i * 37 % 101 end
  table.sort(numbers, compare)
  ffi.C.qsort(ffi.new("int[200]"), 200, 4, callback)
end
jit.off(modes.callbacks)

-- A branch has a snapshot, so the trace knows that it is in `root` when it calls C.
local function root(x) return x == 9999 and 0 or 1 + ffi.C.cbrt(x) end
local function middle(x) return 1 + root(x) end
local function closure(n) return function(x) return n + middle(x) end end

function modes.inlined()
  for i = 1, 20 do
    local varying = closure(i)
    for j = 1, 500 do sink[2] = varying(j) end
  end
end

local function make(i) sink[i % 64 + 1] = i ~= 9999 and { tostring(i), math.floor(i / 3) } end

function modes.garbage()
  for i = 1, 5000 do make(i) end
end

local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end

function modes.recursion()
  sink[1] = fib(20)
end

-- The trace of `hop` ends inside `brief`, where it jumps to the trace of that loop.
local function brief(n)
  for i = 1, n do sink[1] = i end
  return n
end
local function hop() return 1 + brief(2) end

function modes.links()
  brief(200)
  for _ = 1, 5000 do hop() end
end
jit.off(modes.links)

-- The same, but the trace ends in the function that it began in, two frames further on.
local again
local function via() return 1 + again(false, 2, 2) end
function again(is_outer, n, _)
  if is_outer then return 1 + via() end
  for i = 1, n do sink[1] = i end -- Reached only through `via`, or `warm`.
  return n
end
local function warm() return 1 + again(false, 500) end

function modes.relinks()
  warm()
  for _ = 1, 5000 do again(true) end
end
jit.off(warm)
jit.off(modes.relinks)

-- The exits never grow side traces.
function modes.exits()
  jit.opt.start("maxside=0")
  for i = 1, 5000 do
    if i % 3 == 0 then sink[1] = i end
  end
end

local function descend(n)
  if n > 0 then return 1 + descend(n - 1) end
  for _ = 1, 5000 do leaf(1) end
  return 0
end

function modes.deep()
  descend(1024)
end

-- Chunks of one size, freed and made again. The line of a function tells its name.
local turn = 0
function modes.reloaded()
  turn = turn % 2 + 1
  local name = ({ "first", "other" })[turn]
  assert(loadstring(("\n"):rep(turn) .. "local function " .. name ..
    "() local x = 0 for i = 1, 3e6 do x = x + i % 7 end end " .. name .. "()", "=made"))()
  collectgarbage()
end

local function heavy() for _ = 1, 6e5 do sink[1] = math.sin(sink[1] or 1) end end
local function medium() for _ = 1, 3e5 do sink[1] = math.sin(sink[1] or 1) end end
local function light() for _ = 1, 1e5 do sink[1] = math.sin(sink[1] or 1) end end

function modes.shares()
  heavy()
  medium()
  light()
end

local run, stop = modes[arg[2]], os.clock() + tonumber(arg[1])
while os.clock() < stop do run() end
