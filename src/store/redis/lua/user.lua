-- Starts every script: the user's keys, and the pruning of the index.
--
-- KEYS[1]  active    sorted set: session id by lastActiveAt
-- KEYS[2]  expiry    sorted set: session id by expiry
-- KEYS[3]  feed      stream of changed session ids, while a search follows it
-- KEYS[4]  claims    hash: receipts of the user's creates
local call = redis.call
local ACTIVE, EXPIRY, FEED, CLAIMS = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

-- Expiry goes by Redis's clock alone, so a replica's wrong clock cannot end a session.
local function clock()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- At maxmemory Redis checks only a script's first write. This one is always allowed and changes
-- nothing, so reads and deletes that begin with it work when memory is full. Answers false if Redis
-- takes no write at all, as when its disk is full: a read then skips its writes.
local function allow_when_full()
  local reply = redis.pcall('HDEL', CLAIMS, '')
  -- A demoted primary must fail the call, which then moves to the new one.
  if type(reply) == 'table' and reply.err:find('READONLY') then call('HDEL', CLAIMS, '') end
  return type(reply) == 'number'
end

local function expire_at(key, time)
  if time == 0 then call('PERSIST', key) else call('PEXPIREAT', key, time) end
end

local function sooner(expires, time)
  return (expires == 0 or time < expires) and time or expires
end

-- Sheds expired sessions, and makes the user's keys live as long as the longest-lived session.
local function prune_index(now)
  local expired = call('ZRANGEBYSCORE', EXPIRY, '-inf', now - 1, 'LIMIT', 0, 500)
  if #expired > 0 then
    call('ZREM', ACTIVE, unpack(expired))
    call('ZREM', EXPIRY, unpack(expired))
  end
  -- The two sets differ in size only after one of them was evicted.
  local surplus = call('ZCARD', ACTIVE) - call('ZCARD', EXPIRY)
  if surplus < 0 then call('ZUNIONSTORE', ACTIVE, 2, ACTIVE, EXPIRY, 'WEIGHTS', 1, 0) end
  local last = call('ZRANGE', EXPIRY, -1, -1, 'WITHSCORES')[2]
  if not last then return end
  last = last == 'inf' and 0 or tonumber(last)
  expire_at(EXPIRY, last)
  local left = surplus > 0 and call('PTTL', ACTIVE)
  if not left or last == 0 or (left >= 0 and now + left < last) then expire_at(ACTIVE, last) end
  expire_at(CLAIMS, sooner(last, now + ${LONGEST_RECEIPT_MS}))
  expire_at(FEED, sooner(last, now + ${LONGEST_RECEIPT_MS}))
end

-- A receipt's value follows the time at which it lapses.
local function live_receipt(hash, name, now)
  local stored = call('HGET', hash, name)
  return stored and struct.unpack('>I${LAPSE_BYTES}', stored) > now and stored:sub(${LAPSE_BYTES} + 1)
end

local function keep_receipt(hash, name, value, now, life, expires)
  call('HSET', hash, name, struct.pack('>I${LAPSE_BYTES}', now + life) .. value)
  -- Fields have no expiry of their own before Redis 7.4, so each write sheds a few.
  local sample = call('HRANDFIELD', hash, 3, 'WITHVALUES')
  for at = 1, #sample, 2 do
    if struct.unpack('>I${LAPSE_BYTES}', sample[at + 1]) <= now then call('HDEL', hash, sample[at]) end
  end
  expire_at(hash, sooner(expires, now + ${LONGEST_RECEIPT_MS}))
end
