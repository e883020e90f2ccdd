-- Follows user.lua in every script that works on one session.
--
-- KEYS[5]  log       list: the record, the entries, then the head. One key, so that an eviction
--                    takes all of a session or none, and one LRANGE reads a consistent tail.
-- KEYS[6]  aux       hash, all derived: 'i' id -> seq, 'a' seq -> attachment, 'ok' if no id is missing,
--                    'large' (see batch.lua)
-- KEYS[7]  receipts  hash: idempotency records and leases
-- ARGV[1]  the session's id, or '' if it is in no index
local LOG, AUX, RECEIPTS = KEYS[5], KEYS[6], KEYS[7]
local ID = ARGV[1]

local function decode_head(raw)
  if raw:byte() > ${FORMAT} then error('NEWERFORMAT ' .. raw:byte() .. ' ') end
  -- The fields that an older, shorter head lacks are zero.
  if #raw < ${HEAD_BYTES} then raw = raw .. string.rep('\0', ${HEAD_BYTES} - #raw) end
  local _, ${HEAD_NAMES} = struct.unpack('>${HEAD_LAYOUT}', raw)
  return { ${HEAD_TABLE} }
end

local function encode_head(h)
  return struct.pack('>${HEAD_LAYOUT}', ${FORMAT}, ${HEAD_VALUES})
end

local function load_head()
  local raw = call('LINDEX', LOG, '-1')
  return raw and decode_head(raw)
end

-- A session that an eviction took out of the index counts as gone, since an erase would miss it.
local function is_reachable()
  return ID == '' or call('ZSCORE', ACTIVE, ID) or call('ZSCORE', EXPIRY, ID)
end

local function announce(id)
  call('XADD', FEED, 'NOMKSTREAM', 'MAXLEN', '~', '1000', '*', 's', id)
end

-- If the session `lives_on` in the archive, the user's receipts stay: its create may be sent again.
local function remove_session(lives_on)
  call('UNLINK', LOG, AUX, RECEIPTS)
  if ID ~= '' and call('ZREM', ACTIVE, ID) + call('ZREM', EXPIRY, ID) > 0 then
    prune_index(clock())
    if not lives_on and call('EXISTS', ACTIVE) == 0 then call('DEL', CLAIMS, FEED) end
  end
end

local function slide_is_due(h, now)
  return h.life_seconds ~= 0 and h.expires_at < now + h.life_seconds * 1000
end

-- The caller stores the head.
local function slide(h, now)
  h.expires_at = h.life_seconds == 0 and 0 or now + h.life_seconds * 1000 + h.life_grace_ms
  expire_at(LOG, h.expires_at)
  expire_at(AUX, h.expires_at)
  expire_at(RECEIPTS, sooner(h.expires_at, now + ${LONGEST_RECEIPT_MS}))
  if ID ~= '' then
    call('ZADD', ACTIVE, h.active_at, ID)
    call('ZADD', EXPIRY, h.expires_at == 0 and '+inf' or h.expires_at, ID)
    prune_index(now)
  end
end

-- The id that the caller gave, from a draft that starts at byte `at`.
local function given_id(record, at)
  return bit.band(record:byte(at), ${HAS_ID}) ~= 0 and struct.unpack('>I2c0', record, at + 1)
end

local function index_ids(hash, records, from)
  for at = from, #records do
    local id = given_id(records[at], ${STAMP_BYTES} + 1)
    if id then call('HSET', hash, 'i' .. id, (struct.unpack('>${SEQ}', records[at]))) end
  end
end

-- Rebuilds the index of ids if it was evicted.
local function ensure_ids(h)
  if h.has_given_ids == 0 or call('HEXISTS', AUX, 'ok') == 1 then return end
  for from = 1, h.count, 500 do
    index_ids(AUX, call('LRANGE', LOG, from, math.min(from + 499, h.count)), 1)
  end
  call('HSET', AUX, 'ok', '')
  expire_at(AUX, h.expires_at)
end

-- How many entries have a seq up to this one. Only gaps in the seqs make this search.
local function rank(h, seq)
  local high = math.min(seq, h.count)
  local low = math.min(high, math.max(0, h.count - math.max(0, h.last_seq - seq)))
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if struct.unpack('>${SEQ}', call('LINDEX', LOG, middle)) <= seq then low = middle else high = middle - 1 end
  end
  return low
end

local function push_all(list, values, from)
  for at = from, #values, 1000 do
    call('RPUSH', list, unpack(values, at, math.min(at + 999, #values)))
  end
end
