-- Each language's scores, with 95% intervals. A sweep is at its setting with the highest langid, or else quality, and picking the best flatters it.
with by_language as (
    select *,
           -- A sweep over a task's pairs is long enough without its controls and matched pairs.
           task != 'prompt' and bool_or(pairs != 'matched') over whole
           and count(distinct (layer, strength)) filter (condition = 'steered') over whole > 1 as is_long
    from pooled_scores
    where subset = 'all' and steer_lang is not null and not regexp_matches(metric, '_(raw|floor)$')
    window whole as (partition by artifact)
), own as (
    from by_language
    where not is_long or (condition = 'steered' and pairs != 'matched')
    qualify count(distinct steer_lang) over (partition by artifact) > 1
), best as (
    select distinct on (artifact, steer_lang, pairs, condition)
           artifact, steer_lang, pairs, condition, layer, strength
    from own
    where metric not in ('degenerate', 'langid_ceiling')
    order by list_position(['langid', 'lpr'], metric), metric, value desc, layer, strength
)
select o.artifact, model, suite, task, length, nullif(o.pairs, 'all') as pairs, o.steer_lang,
       o.condition, o.layer, o.strength::text as strength,
       max(n) over (partition by o.artifact, o.pairs, o.steer_lang, o.condition) as n,
       regexp_replace(metric, '.*_(ceiling|kept)$', '\1') as metric,
       coalesce(
           printf('%.1f', value) || if(
               low is null or metric in ('langid_ceiling', 'degenerate'), '',
               printf(if(high < 10, ' (%.1f%s%.1f)', ' (%.0f%s%.0f)'), low, if(low < 0, ' to ', '–'), high)
           ) || if(metric in ('lpr', 'wpr'), ' n=' || n, ''),
           if(ends_with(metric, '_kept'), 'native at floor', null)
       ) as score
from own o
join best b
  on (o.artifact, o.steer_lang, o.pairs, o.condition) = (b.artifact, b.steer_lang, b.pairs, b.condition)
 and o.layer is not distinct from b.layer and o.strength is not distinct from b.strength
order by model, task, length, suite, o.artifact, o.pairs, o.steer_lang,
         list_position(['steered', 'random', 'wrong', 'unsteered', 'asked', 'native'], o.condition),
         o.condition, list_position(['langid', 'langid_ceiling', 'degenerate', 'lpr', 'wpr'], o.metric),
         o.metric
