-- Slides a session's expiry if that is due, and clears what an eviction left of one.
-- ARGV[2]  '1' to slide
local h, now = load_head(), clock()
if not h or not is_reachable() then
  if h or ID ~= '' and is_reachable() and allow_when_full() then remove_session() end
  h = false
elseif ARGV[2] == '1' and slide_is_due(h, now) and allow_when_full() then
  slide(h, now)
  call('LSET', LOG, '-1', encode_head(h))
end

