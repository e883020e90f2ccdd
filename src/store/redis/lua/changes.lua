-- What the feed holds after a cursor. Starts the feed if there is none.
-- ARGV[1]  the cursor, or ''
-- Reply    {cursor, 1, session ids…}, or {cursor, 0} if the cursor is not in the feed
local items = ARGV[1] ~= '' and call('XRANGE', FEED, ARGV[1], '+') or {}
if items[1] and items[1][1] == ARGV[1] then
  local reply = { items[#items][1], 1 }
  for at = 2, #items do reply[at + 1] = items[at][2][2] end
  return reply
end
local newest = call('XREVRANGE', FEED, '+', '-', 'COUNT', 1)[1]
if newest then return { newest[1], 0 } end
allow_when_full()
local cursor = call('XADD', FEED, '*', 's', '')
local left = call('PTTL', ACTIVE)
call('PEXPIRE', FEED, left > 0 and math.min(left, ${LONGEST_RECEIPT_MS}) or ${LONGEST_RECEIPT_MS})
return { cursor, 0 }
