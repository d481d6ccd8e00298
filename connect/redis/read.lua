-- Reads on in a stream, and counts the entries that were removed before they were read.
--
-- A reader's place is an id and "seen": how many of all the entries ever added it
-- has read or has counted as lost. Whenever the number of entries that follow the
-- id is known, added - seen - following have vanished.
--
-- KEYS: the stream.
-- ARGV: the most entries, the last id to read or '+', and then either
--       'group', its name, the consumer and '1' if it may pass over a loss, or
--       'after', an id and seen (-1 if unknown).
-- Returns: entries, id, seen, added, vanished (negative if the stream went back),
--          and 1 if nothing is left to read.
local stream, count, last, grouped = KEYS[1], tonumber(ARGV[1]), ARGV[2], ARGV[3] == 'group'
local lookahead = 1000

local function record(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

-- The parts of an id have 64 bits, too many for Lua's numbers.
local function sortable(id)
  local time, sequence = string.match(id, '(%d+)-(%d+)')
  return string.rep('0', 20 - #time) .. time .. string.rep('0', 20 - #sequence) .. sequence
end

local info = { ['entries-added'] = 0, length = 0 }
local exists = redis.call('EXISTS', stream) == 1
if exists then info = record(redis.call('XINFO', 'STREAM', stream)) end
local added = info['entries-added']

local id, seen, stored
if grouped then
  for _, group in ipairs(exists and redis.call('XINFO', 'GROUPS', stream) or {}) do
    group = record(group)
    if group.name == ARGV[4] then
      id, stored = group['last-delivered-id'], group['entries-read']
      seen = stored or (group.lag and added - group.lag) or -1
    end
  end
  if not id then return redis.error_reply('NOGROUP the stream or its group is gone') end
else
  id, seen = ARGV[4], tonumber(ARGV[5])
end

local from, following = id, nil
if not info['first-entry'] or sortable(info['first-entry'][1]) > sortable(id) then following = info.length end

local entries, wanted = {}, count
local bounded = last ~= '+' and exists and sortable(info['last-generated-id']) > sortable(last)
if bounded or not grouped then
  entries = redis.call('XRANGE', stream, '(' .. id, last, 'COUNT', count)
  wanted = #entries
end
if grouped and wanted > 0 then
  local reply = redis.call('XREADGROUP', 'GROUP', ARGV[4], ARGV[5], 'COUNT', wanted, 'STREAMS', stream, '>')
  entries = reply and reply[1][2] or {}
end
if #entries > 0 then id = entries[#entries][1] end

local ended = #entries < count or not info['last-entry'] or id == info['last-entry'][1]
if ended and not following then
  local beyond = bounded and #redis.call('XRANGE', stream, '(' .. id, '+', 'COUNT', lookahead) or 0
  if beyond < lookahead then following = #entries + beyond end
end

local vanished = 0
if following then
  if seen >= 0 then vanished = added - seen - following end
  seen = added - following
end
if seen >= 0 then seen = seen + #entries end

if grouped and vanished ~= 0 and ARGV[6] ~= '1' then -- put all back, so that the next run finds the same
  for _, entry in ipairs(entries) do redis.call('XACK', stream, ARGV[4], entry[1]) end
  redis.call('XGROUP', 'SETID', stream, ARGV[4], from, 'ENTRIESREAD', string.format('%d', seen - #entries - vanished))
  return { {}, from, 0, added, vanished, 0 }
end

-- Redis keeps this count too, but only estimates it once entries have been removed.
if grouped and (#entries > 0 or seen ~= stored) then
  redis.call('XGROUP', 'SETID', stream, ARGV[4], id, 'ENTRIESREAD', string.format('%d', seen))
end
return { entries, id, seen, added, vanished, ended and 1 or 0 }
