-- A fixed amount of work for a Lua interpreter: calls, tables, strings, sorting and garbage.
local function fibonacci(n)
  return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2)
end

local function tree(depth)
  return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) }
end

local function words(count)
  local list, seen = {}, {}
  for i = 1, count do
    list[i] = string.format("w%x", i * 7919 % 10007)
  end
  table.sort(list, function(a, b) return a < b end)
  for word in table.concat(list, " "):gmatch("%w+") do
    seen[word:upper()] = (seen[word:upper()] or 0) + 1
  end
  return #list
end

local function arithmetic(count)
  local sum = 0
  for i = 1, count do
    sum = sum + math.floor(math.sqrt(i)) % 7
  end
  return sum
end

local result = 0
for _ = 1, tonumber(arg[1]) do
  result = result + fibonacci(25) + #tree(14) + words(8000) + arithmetic(100000)
end
print(result)
