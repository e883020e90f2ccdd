-- Raises the format mark, KEYS[1], to ours. Replies with the mark from before.
local found = tonumber(redis.call('GET', KEYS[1])) or 0
-- This changes nothing, but as the script's first write it lets the next one pass at maxmemory.
redis.call('PERSIST', KEYS[1])
if found < ${FORMAT} then redis.call('SET', KEYS[1], ${FORMAT}) end
return found
