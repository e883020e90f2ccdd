-- ARGV[2..]  ids that a caller gave to entries
-- Reply      the seq of each, or 0
local h, seqs = load_head(), {}
if h then
  allow_when_full()
  ensure_ids(h)
end
for at = 2, #ARGV do
  seqs[at - 1] = h and tonumber(call('HGET', AUX, 'i' .. ARGV[at])) or 0
end
return seqs
