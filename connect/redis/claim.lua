-- Takes over pending entries of a consumer that has gone silent. It goes by the
-- consumer's silence as well as the entry's age: a live one may hold an entry for long.
--
-- KEYS: the stream.
-- ARGV: the group, this consumer, the most entries, the silence in ms that means
--       death, and for how many ms this consumer has been watching; how the names
--       of its kin begin, or '', and the silence that means death for one of them
--       that has not been heard at all, and so is most likely an earlier run; '1' if
--       it may pass over entries that no longer exist.
-- Returns: entries, the ids of those that no longer exist, and 1 if entries are
--          pending with a consumer that has not been heard in that time.
local stream, group, me, count, fatal, watched = KEYS[1], ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local kin, fatalForKin = ARGV[6], tonumber(ARGV[7])
local doubtful = 0
for _, list in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
  local other = {}
  for i = 1, #list, 2 do other[list[i]] = list[i + 1] end
  local limit = ARGV[4]
  if kin ~= '' and string.sub(other.name, 1, #kin) == kin and other.idle >= watched and fatalForKin < fatal then limit = ARGV[7] end
  local dead = other.name ~= me and other.idle >= tonumber(limit)
  if other.pending > 0 and other.name ~= me and (dead or other.idle >= watched) then doubtful = 1 end
  if dead and other.pending > 0 then
    local ids = {}
    for i, pending in ipairs(redis.call('XPENDING', stream, group, 'IDLE', limit, '-', '+', count, other.name)) do
      ids[i] = pending[1]
    end
    if ARGV[8] ~= '1' then -- XCLAIM would forget them
      local gone = {}
      for _, id in ipairs(ids) do
        if #redis.call('XRANGE', stream, id, id) == 0 then gone[#gone + 1] = id end
      end
      if #gone > 0 then return { {}, gone, 1 } end
    end
    if #ids > 0 then
      local entries, found, gone = redis.call('XCLAIM', stream, group, me, 0, unpack(ids)), {}, {}
      for _, entry in ipairs(entries) do found[entry[1]] = true end
      for _, id in ipairs(ids) do
        if not found[id] then gone[#gone + 1] = id end
      end
      return { entries, gone, 1 }
    end
  elseif dead and string.sub(other.name, 1, 5) == 'gale/' then
    redis.call('XGROUP', 'DELCONSUMER', stream, group, other.name)
  end
end
return { {}, {}, doubtful }
