-- why: a request handler, which nginx runs as a coroutine that sleeps and goes on
local handler = {}

local function checksum(text)
  local sum = 0
  for i = 1, #text do sum = (sum * 31 + text:byte(i)) % 65521 end
  return sum
end

local function render(arguments)
  local rows = {}
  for i = 1, 40 do
    local row = string.format("%d %s", i, ngx.md5(arguments.name .. i)):gsub("%d", "#")
    rows[i] = row .. checksum(row)
  end
  return table.concat(rows, "\n")
end

function handler.serve()
  local page = render(ngx.req.get_uri_args())
  if ngx.var.connection_requests % 8 == 0 then ngx.sleep(0.001) end
  ngx.shared.counts:incr("requests", 1, 0)
  ngx.say(page)
end

return handler
