-- Keeps a database's parser, planner, B-trees and sorter busy.
create table item (id integer primary key, name text, price real, shelf integer);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 30000) insert into item select i, 'item ' || (i * 7919 % 10007), i / 7.0, i % 97 from n;
create index by_name on item (name, shelf);
select shelf, count(*), avg(price), max(upper(name)) from item group by shelf order by 3 desc limit 1;
select count(*) from item a join item b on a.name = b.name where a.shelf < b.shelf and a.name like '%1%';
select max(running) from (select sum(price) over (partition by shelf order by id) as running from item) as totals;
update item set price = price * 1.1, name = replace(name, 'item', 'thing') where id % 3 = 0;
delete from item where shelf in (select distinct shelf from item where price > 4700);
analyze;
