-- Repeats `Head::apply` (model/write.rs), which a test holds it to. Every check comes before the first change.
-- ARGV[2]  the fixed fields, unpacked below
-- ARGV[3]  the write's time in microseconds
-- ARGV[4]  the session's id for the feed
-- then     if there is a receipt: its name, value and life
-- then     if there is a rewrite: its fixed fields, the record, the replacements, the removed ids
-- then     the drafts
-- Reply    {outcome, head, detail}
local op, micros, now, epoch, version, drafts, more, more_tokens, more_bytes, max_count, max_bytes,
  has_receipt, has_rewrite, has_ids, moves_version, background, moves_activity, archived, trusted_since =
  struct.unpack('>${WRITE_LAYOUT}', ARGV[2])
local ANY, first_draft, at = '${ANY_OP}', #ARGV - drafts + 1, 5

local h = load_head()
if not h then return { 'missing' } end

local receipt
if has_receipt == 1 then
  receipt, at = at, at + 3
  local value = live_receipt(RECEIPTS, ARGV[receipt], now)
  if value and is_reachable() then return { 'repeated', encode_head(h), value } end
elseif micros <= math.max(h.written_at, h.active_at) then
  -- A client re-sends after a lost reply. If this append is stored, it is among the newest entries stamped
  -- at its time or later, which are nearly always none, or it got a receipt when the stamps went back.
  local noted = live_receipt(RECEIPTS, 'w' .. op, 0)
  if noted then return { 'resent', encode_head(h), tonumber(noted) } end
  for position = h.count, 1, -1 do
    local seq, by, stamped = struct.unpack('>${STAMP}', call('LINDEX', LOG, position))
    if stamped < micros then break end
    if by == op then return { 'resent', encode_head(h), seq } end
  end
end

if h.checked_at < trusted_since then return { 'unchecked' } end

-- A session that format 1 left in transit takes only writes that name its epoch.
local moving = bit.band(h.duties, ${IN_TRANSIT}) ~= 0
if ((epoch ~= ANY or moving) and epoch ~= h.epoch) or (version ~= ANY and version ~= h.version) then
  return { 'conflict' }
end

local ttl, grace, duties, replacements, first, last, removed, removed_ids
if has_rewrite == 1 then
  ttl, grace, duties, replacements, first, last, removed, removed_ids =
    struct.unpack('>${REWRITE_LAYOUT}', ARGV[at])
  if drafts == 0 and replacements == 0 and (removed > 0 or moving or archived == 1) then
    allow_when_full()
  end
end

if has_ids == 1 and h.has_given_ids == 1 then
  ensure_ids(h)
  for draft = first_draft, #ARGV do
    local id = given_id(ARGV[draft], 1)
    local seq = id and tonumber(call('HGET', AUX, 'i' .. id))
    if seq and not (first and seq >= first and seq <= last) then return { 'known' } end
  end
end

if (more > 0 and h.count + more > max_count) or (more_bytes > 0 and h.bytes + more_bytes > max_bytes) then
  return { 'full' }
end

-- From here on the first write is one that Redis refuses at maxmemory.
local moved = ID ~= '' and moves_activity == 1 and call('ZADD', ACTIVE, 'XX', 'GT', 'CH', ARGV[3], ID) == 1
if not moved and not is_reachable() then
  remove_session()
  return { 'missing' }
end

-- Stamps go back from a time that is far ahead, which hides the appends stamped since `micros` from the search above.
if h.written_at > micros + ${MOST_AHEAD_MICROS} then
  local later
  for position = h.count, 1, -1 do
    local seq, by, stamped = struct.unpack('>${STAMP}', call('LINDEX', LOG, position))
    if stamped <= micros then break end
    if by ~= later then keep_receipt(RECEIPTS, 'w' .. by, seq, now, ${LONGEST_RECEIPT_MS}, h.expires_at) end
    later = by
  end
  h.written_at = micros
end

local new_life
if has_rewrite == 1 then
  call('LSET', LOG, 0, op .. ARGV[at + 1])
  at = at + 2
  for replacement = at, at + replacements - 1 do
    local seq = struct.unpack('>${SEQ}', ARGV[replacement])
    call('LSET', LOG, rank(h, seq), ARGV[replacement])
    call('HDEL', AUX, 'a' .. seq)
  end
  at = at + replacements
  if removed > 0 then
    local before = rank(h, first - 1)
    local after = h.count - before - removed
    if removed == 1 and before > 0 and after > 0 then
      call('LSET', LOG, before + 1, '')
      call('LREM', LOG, before < after and 1 or -1, '')
    elseif after < before then
      local kept = call('LRANGE', LOG, before + removed + 1, -1)
      call('LTRIM', LOG, 0, before)
      push_all(LOG, kept, 1)
    else
      local kept = call('LRANGE', LOG, 0, before)
      call('LTRIM', LOG, before + removed + 1, -1)
      for position = #kept, 1, -1 do call('LPUSH', LOG, kept[position]) end
    end
    if removed == h.count then
      call('UNLINK', AUX)
      h.has_given_ids = 0
    elseif call('EXISTS', AUX) == 1 then
      for id = at, at + removed_ids - 1 do call('HDEL', AUX, 'i' .. ARGV[id]) end
      if last - first < removed + 1000 then
        for seq = first, last do call('HDEL', AUX, 'a' .. seq) end
      else
        -- Imported seqs may lie billions apart.
        for _, field in ipairs(call('HKEYS', AUX)) do
          local seq = tonumber(field:match('^a(%d+)$'))
          if seq and seq >= first and seq <= last then call('HDEL', AUX, field) end
        end
      end
    end
  end
  new_life = ttl ~= h.life_seconds
  h.epoch, h.life_seconds, h.life_grace_ms, h.duties = op, ttl, grace, duties
end

local follows, records = h.version, {}
if micros > h.written_at then h.written_at = micros end
for draft = 1, drafts do
  records[draft] = struct.pack('>${STAMP}', h.last_seq + draft, op, h.written_at) .. ARGV[first_draft + draft - 1]
end
h.count, h.last_seq = h.count + more, h.last_seq + drafts
h.tokens, h.bytes = h.tokens + more_tokens, h.bytes + more_bytes
if moves_version == 1 then h.version = op end
if moves_activity == 1 and micros > h.active_at then h.active_at = micros end
if archived ~= ${FLAG_STAYS} then h.archived = archived end

-- The first new entry takes the head's place, and the head goes back on at the end.
if drafts > 0 then call('LSET', LOG, '-1', records[1]) end
if has_ids == 1 then
  index_ids(AUX, records, 1)
  if h.has_given_ids == 0 then
    call('HSET', AUX, 'ok', '')
    expire_at(AUX, h.expires_at)
    h.has_given_ids = 1
  end
end
if new_life or (background == 0 and slide_is_due(h, now)) then slide(h, clock()) end
local head = encode_head(h)
if drafts > 0 then
  records[drafts + 1] = head
  push_all(LOG, records, 2)
else
  call('LSET', LOG, '-1', head)
end

if receipt then
  local value = ARGV[receipt + 1] .. struct.pack('>${OP}${SEQ}', h.version, h.last_seq)
  keep_receipt(RECEIPTS, ARGV[receipt], value, now, ARGV[receipt + 2], h.expires_at)
end
announce(ARGV[4])
return { 'applied', head, follows }
