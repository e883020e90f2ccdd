-- Stages one chunk of a new session under expiring keys and, with the last, makes it appear.
-- KEYS[8], KEYS[9]  the staged log and aux
-- ARGV[2]  how many elements are staged already
-- ARGV[3]  the head, or '' if more chunks follow
-- ARGV[4]  '1' to overwrite an existing session
-- ARGV[5]  the session's id for the feed
-- ARGV[6..8]  the receipt's name ('' for none), value and life
-- ARGV[9]  the most sessions that the user may have
-- then     the elements: the record, if none is staged yet, and entries
-- Reply    {outcome, head, detail}
local STAGED_LOG, STAGED_AUX, FIRST = KEYS[8], KEYS[9], 10
local staged, h, now = tonumber(ARGV[2]), ARGV[3] ~= '' and decode_head(ARGV[3]), clock()

local existing = h and is_reachable() and load_head()
if existing then
  local value = ARGV[6] ~= '' and live_receipt(RECEIPTS, ARGV[6], now)
  local resent = existing.epoch == h.epoch
  if value or resent or ARGV[4] ~= '1' then
    call('UNLINK', STAGED_LOG, STAGED_AUX)
    if value then return { 'repeated', encode_head(existing), value } end
    return resent and { 'resent', encode_head(existing), h.last_seq } or { 'conflict' }
  end
end

if h and not existing and ID ~= '' and call('ZCARD', ACTIVE) >= tonumber(ARGV[9]) then
  prune_index(now)
  if call('ZCARD', ACTIVE) >= tonumber(ARGV[9]) then
    call('UNLINK', STAGED_LOG, STAGED_AUX)
    return { 'full' }
  end
end

local length = call('LLEN', STAGED_LOG)
if length == staged then
  push_all(STAGED_LOG, ARGV, FIRST)
  if staged == 0 then call('HSET', STAGED_AUX, 'ok', '') end
  index_ids(STAGED_AUX, ARGV, staged == 0 and FIRST + 1 or FIRST)
elseif length ~= staged + #ARGV - FIRST + 1 then
  return redis.error_reply('TRYAGAIN the staged session was evicted')
end
if not h then
  call('PEXPIRE', STAGED_LOG, 60000)
  call('PEXPIRE', STAGED_AUX, 60000)
  return { 'staged' }
end

call('UNLINK', LOG, AUX, RECEIPTS)
call('RENAME', STAGED_LOG, LOG)
if h.has_given_ids == 1 and call('EXISTS', STAGED_AUX) == 1 then
  call('RENAME', STAGED_AUX, AUX)
else
  call('UNLINK', STAGED_AUX)
end
if h.copy_number == 0 then
  local time = call('TIME')
  h.born_at = math.max(h.born_at, time[1] * 1000000 + time[2])
end
slide(h, now)
local head = encode_head(h)
call('RPUSH', LOG, head)
if ARGV[6] ~= '' then
  keep_receipt(RECEIPTS, ARGV[6], ARGV[7] .. struct.pack('>${OP}${SEQ}', h.version, h.last_seq), now, ARGV[8], h.expires_at)
end
announce(ARGV[5])
return { 'applied', head, h.version }
