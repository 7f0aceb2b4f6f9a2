-- run: luajit $SRC $SECONDS
-- why: it prints its own stack, by debug.traceback, on the line where it then spins
local function spin()
  local stop = os.clock() + arg[1]; print(debug.traceback()); while os.clock() < stop do end
end

local class = {}
function class:method(...) spin(...) end
function global_function() class:method(1, 2, 3) end
local proxy = setmetatable({}, {
  __newindex = function() global_function() end,
  __concat = function(left) left.key = 1 end,
})
local function iterator() local _ = proxy .. "text" end
local function looping() for _ in iterator do end end
local function tail_calling() return looping() end
local library = { field = function() tail_calling() end }
local function replacing() string.gsub("a", "a", function() library.field() end) end
local alias = replacing

assert(pcall(function()
  loadstring("local f = ...\nf()")(alias)
end))
