-- Repeats `Mark::applied_to` (model/write.rs).
-- ARGV[2]           the head that was seen
-- ARGV[3]           '1' if the log must have had no write since
-- ARGV[4], ARGV[5]  checked_at and copy_number
-- ARGV[6]           how many receipts to answer with
-- Reply             {head, record, {name, receipt, …}}, or nil if the mark is void
local h, seen = load_head(), decode_head(ARGV[2])
if not h or h.born_at ~= seen.born_at or h.copy_number < seen.copy_number or
  (ARGV[3] == '1' and (h.epoch ~= seen.epoch or h.version ~= seen.version)) then
  return nil
end
h.checked_at = math.max(h.checked_at, tonumber(ARGV[4]))
h.copy_number = math.max(h.copy_number, tonumber(ARGV[5]))
allow_when_full()
local head = encode_head(h)
call('LSET', LOG, '-1', head)
return { head, call('LINDEX', LOG, 0), call('HRANDFIELD', RECEIPTS, ARGV[6], 'WITHVALUES') }
