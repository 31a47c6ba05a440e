-- The mean correlation between the features of a word and of its translation, and of unrelated words.
unpivot (
    select artifact, model, from_suite || ' and ' || to_suite as suites, layer,
           avg(correlation) as translations, avg(unrelated) as unrelated
    from word_pairs
    group by all
)
on translations, unrelated into name pairs value correlation
order by model, suites, layer
