-- How much text each corpus has, per language.
select artifact, lang,
       count(*) filter (role = 'text' and split = 'train') as train_rows,
       count(*) filter (role = 'text' and split = 'test') as test_rows,
       count(distinct (split, doc)) as docs,
       count(*) filter (role = 'summary') as summaries
from texts
group by all
order by all
