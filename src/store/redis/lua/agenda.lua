-- Starts each script on a shard of the agenda.
-- KEYS[1]  sorted set: logs by the time of their next visit
local call, AGENDA = redis.call, KEYS[1]
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The end of a lease is odd, and the time of any other visit even.
local function after(delay, is_lease)
  local at = now + delay
  return at - at % 2 + (is_lease and 1 or 0)
end

-- Copying is what makes room in a full Redis, which checks only a script's first write.
local function set_visit(log, at)
  call('ZREM', AGENDA, log)
  if at then call('ZADD', AGENDA, at, log) end
end
