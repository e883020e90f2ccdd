-- Reads or sets a receipt.
-- KEYS[8]     absent  hash: receipts about logs that the user does not have
-- ARGV[2]     'session', 'user' or 'absent'
-- ARGV[3]     'read', 'absent' or 'overwrite'
-- ARGV[4..6]  the receipt's name, value and life
-- Reply       {0} if the session is missing, else {1, the live value from before}
local hash, expires, now = CLAIMS, 0, clock()
if ARGV[2] == 'session' then
  local h = load_head()
  if not h then return { 0 } end
  hash, expires = RECEIPTS, h.expires_at
elseif ARGV[2] == 'absent' then
  -- A delete, which makes room, begins with one of these.
  if ARGV[3] ~= 'read' then allow_when_full() end
  hash = KEYS[8]
end
local held = live_receipt(hash, ARGV[4], now)
if ARGV[3] == 'overwrite' and ARGV[6] == '0' then
  call('HDEL', hash, ARGV[4])
elseif ARGV[3] == 'overwrite' or (ARGV[3] == 'absent' and not held) then
  keep_receipt(hash, ARGV[4], ARGV[5], now, ARGV[6], expires)
end
return { 1, held or nil }
