#include <catch2/catch.hpp>
#include <cmath>

#include "data/loading.h"

namespace tapdbg {
namespace {

using Catch::Contains;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

Data load_table(const Scratch& scratch, std::string_view text, const std::string& keys) {
  scratch.write("t.csv", text);
  return {spec_of(scratch, R"("train": "@t.csv")" + (keys.empty() ? "" : ", " + keys)), 0};
}

Samples table_samples(std::string_view text, const std::string& keys = R"("target": -1)") {
  return read_samples(load_table(Scratch(), text, keys).train());
}

const Samples kPets{{1.5, 20, -3.25, 4, 5.5, 6}, {1, 0, 1}, {0, 1, 2}};

TEST_CASE("a table reads the same however it is written") {
  const std::string text = GENERATE(
      "a,b,kind\n1.5,20,dog\n-3.25,4,cat\n5.5,6,dog\n", "a;b;kind\r\n1,5;20;dog\r\n-3,25;4;cat\r\n5,5;6;dog",
      "a\tb\tkind\r1.5\t20\tdog\r-3.25\t4\tcat\r5.5\t6\tdog\r", "a|b|kind\n1.5|20|dog\n-3.25|4|cat\n5.5|6|dog\n",
      "   a    b kind\n 1.5   20 dog \n-3.25 \t4 cat\n 5.5    6 dog\n",
      "a b kind\n1,5 20 dog\n-3,25 4 cat\n5,5 6 dog\n",
      "a, b, kind\n1.5, 20, dog\n-3.25, 4, \"cat\" \n+5.5, 6e0, dog\n",
      "a,b,kind\n\"1,5\",20,dog\n\"-3,25\",4,cat\n\"5,5\",6,dog\n",
      "\xef\xbb\xbf\"a\",\"b\",\" Kind \"\n\"1.5\",\"20\",\"dog\"\n−3.25,4,cat\n5.5,6,dog\n",
      "a,b,kind\n1.5,20,\"d,\"\"o\"\"\ng\"\n-3.25,4,cat\n5.5,6,\"d,\"\"o\"\"\ng\"\n",
      "a,b,kind\n1.5,20,\xe9t\xe9\n-3.25,4,cat\n5.5,6,e\xcc\x81té\n",
      "a,b,kind,\n\n1.5,20,dog,\n  \n-3.25,4,cat\n,,,\n5.5,6,dog,,\n\n\x1a",
      "a,b,kind\n1.5,20,dog,\n-3.25,4,cat,\n5.5,6,dog,\n",
      "# it's, \"odd\n#x,y,z\na,b,kind\n1.5,20,dog\n#9,9,cow\n-3.25,4,cat\n# a, b, c\n5.5,6,dog\n",
      "Pets of the town\n\nRows,3\na,b,kind\n1.5,20,dog\n-3.25,4,cat\n5.5,6,dog\n",
      "Pets,,\nRows,3,\n,,\nsize,size,\na,b,kind\n1.5,20,dog\n-3.25,4,cat\n5.5,6,dog\n",
      "sep=:\na:b:kind\n1.5:20:dog\n-3.25:4:cat\n5.5:6:dog\n", ",a,b,kind\n0,1.5,20,dog\n1,-3.25,4,cat\n7,5.5,6,dog\n",
      ",Unnamed: 0,a,b,kind\n0,0,1.5,20,dog\n1,1,-3.25,4,cat\n2,2,5.5,6,dog\n",
      "\"a\" \"b\" \"kind\"\n\"1\" 1.5 20 \"dog\"\n\"2\" -3.25 4 \"cat\"\n\"3\" 5.5 6 \"dog\"\n",
      "\"\",\"a\",\"b\",\"kind\"\n\"Rex\",1.5,20,\"dog\"\n\"Tom\",-3.25,4,\"cat\"\n\"Bo\",5.5,6,\"dog\"\n",
      "# a b kind\n1.5 20 1\n-3.25 4 0\n5.5 6 1\n", "a,b,kind\n1.5,20,TRUE\n-3.25,4,false\n5.5,6,True\n",
      "a,b,kind\n1.5,20,dog\na,b,kind\n-3.25,4,cat\n5.5,6,dog\n", "0,1,kind\n1.5,20,dog\n-3.25,4,cat\n5.5,6,dog\n",
      ",a,b,kind\n,1.5,20,dog\n,-3.25,4,cat\n,5.5,6,dog\n", "2019,2020,kind\n1.5,20,1\n-3.25,4,0\n5.5,6,1\n");
  INFO(text);
  CHECK(table_samples(text, R"("target": "kind")") == kPets);
  CHECK(table_samples(text, R"("target": -1)") == kPets);
}

TEST_CASE("the first line is a row when there is no header") {
  const std::string text =
      GENERATE("1.5,20,dog\n-3.25,4,cat\n5.5,6,dog\n", "1,5;20;dog\n-3,25;4;cat\n5,5;6;dog\n",
               "My pets\n1.5,20,1\n-3.25,4,0\n5.5,6,1\n", "My pets,,\n1.5,20,1\n-3.25,4,0\n5.5,6,1\n",
               "# three words here\n1.5 20 1\n-3.25 4 0\n5.5 6 1\n", "0,1,2\n1.5,20,dog\n-3.25,4,cat\n5.5,6,dog\n",
               ",0,1,2\n0,1.5,20,1\n1,-3.25,4,0\n2,5.5,6,1\n", "My pets\n1.5 20 1\n-3.25 4 0\n5.5 6 1\n",
               "Pets of the town\n1.5 20 1\n-3.25 4 0\n5.5 6 1\n");
  INFO(text);
  CHECK(table_samples(text) == kPets);
  CHECK(table_samples("0,1,2,3\n4,5,6,7\n").rows.size() == 2);
  CHECK(table_samples("0,1,1\n0,0,0\n1,0,1\n1,1,0\n").rows.size() == 4);
}

TEST_CASE("a table of words has its header found too") {
  const std::string rows = "red,big,yes\nred,small,no\nblue,big,yes\n";
  const std::string keys = R"("target": 2, "categorical": [0, 1])";
  CHECK(table_samples(rows, keys).x == Floats{0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 1, 0});
  CHECK(table_samples("colour,size,ripe\n" + rows, keys) == table_samples(rows, keys));
}

TEST_CASE("a row that starts with a hash is kept where rows start with text") {
  const std::string keys = R"("target": "y", "categorical": "colour")";
  CHECK(table_samples("colour,y\n#f00,1\n# none,5\nblue,2\nred,3\n", keys).y == Floats{1, 2, 3});
  CHECK(table_samples("colour,y\n#f00,1\n#0f0,2\n#00f,3\n", keys).y == Floats{1, 2, 3});
  CHECK(table_samples("#,a,y\n1,2,3\n4,5,6\n", R"("target": "y")").x == Floats{1, 2, 4, 5});
  CHECK_THROWS_WITH(table_samples("a,y\n1,2\n#N/A,3\n4,5\n"), Contains("t.csv:3: column 'a'") && Contains("missing"));
}

TEST_CASE("what is wrong or ambiguous is refused with its place") {
  using Case = std::array<std::string, 3>;
  const auto [text, place, cause] = GENERATE(values<Case>({
      {"a,b,y\n1,2,3\n4,5\n6,7,8\n", "t.csv:3: column 'y'", "found 2 cells"},
      {"a,b,y\n1,2,3\n4,5,6,7\n6,7,8\n", "t.csv:3: column 3", "found 4 cells"},
      {"1,2\n4,5,6\n6,7,8\n", "t.csv:1: column 2", "found 2 cells"},
      {"a,y\n1.5,2,3\n4.5,5,6\n", "t.csv:1", "found 2 cells"},
      {"a,b,c,y\n1,2,3\n4,5,6\n7,8,9\n", "t.csv:1", "found 4 cells"},
      {"a,b,y\n1,2,3\n4;5;6\n6,7,8\n", "t.csv:3", "mixed separators"},
      {"a;b;y\n1,2,3\n4,5,6\n", "t.csv:1", "mixed separators"},
      {"a,b,y\n1,2,3\n4,five,6\n", "t.csv:3: column 'b'", "'five', expected a number"},
      {"a,b,y\n1,2,oops\n4,5,6\n7,8,9\n", "t.csv:2: column 'y'", "'oops', expected a number"},
      {"a,b,y\ncm,cm,kg\n1,2,3\n4,5,6\n", "t.csv:2: column 'a'", "'cm'"},
      {"1,x,3\n4,5,6\n7,8,9\n", "t.csv:1: column 1", "data.header"},
      {"0,1,2,3\n9,5,6,1\n7,2,9,0\n", "t.csv:1", "data.header"},
      {"2019,2020,2021\n1.5,2.5,1\n0.5,2.5,0\n", "t.csv:1", "data.header"},
      {"a;y\n1,234;1\n5,678;2\n", "t.csv:2: column 'a'", "data.decimal"},
      {"a;y\n1.5;1\n2.5;1\n2,5;2\n", "t.csv:4: column 'a'", "data.decimal"},
      {"a,y\n1,\"x\ny\"\n2,z\n3,\"open\n4,z\n", "t.csv:5: column 'y'", "never closed"},
      {"a,y\n1,x\n2,\"z\"z\n3,x\n", "t.csv:3: column 'y'", "closing quote"},
      {"a,y\n1,2\n,3\n", "t.csv:3: column 'a'", "data.missing"},
      {"a,y\n", "t.csv", "no rows"},
      {"\n\n", "t.csv", "empty"},
      {"PK\3\4xyz", "t.csv", "spreadsheet"},
  }));
  INFO(text);
  CHECK_THROWS_WITH(table_samples(text), Contains(place) && Contains(cause));
}

TEST_CASE("a recording of numerics 1 keeps the reading that it was made with") {
  const Scratch scratch;
  const auto targets = [&](std::string_view text, int64_t version) {
    scratch.write("t.csv", text);
    DataSpec spec = spec_of(scratch, R"("train": "@t.csv", "target": -1)");
    spec.numerics = {version};
    spec.loss_takes_amounts.each[""] = true;
    return read_samples(Data(spec, 0).train()).y;
  };
  const std::string_view prices = "a,y\n1,$950\n2,$1200\n";
  CHECK(targets(prices, 1) == Floats{1, 0});
  CHECK_THROWS_WITH(targets(prices, 2), Contains("t.csv:2: column 'y'"));
  const std::string_view joined = "0,1,0\n.5,.5,1\n.5,.5,2\n.5,.5,3\n.5,.5,4\n";
  CHECK(targets(joined, 1) == Floats{0, 1, 2, 3, 4});
  CHECK(targets(joined, 2) == Floats{1, 2, 3, 4});
}

TEST_CASE("keys settle what is ambiguous") {
  CHECK(table_samples("a;y\n1,234;1\n", R"("target": 1, "decimal": ",")").x == Floats{1.234F});
  CHECK(table_samples("a;y\n1,234;1\n2,000.5;1\n", R"("target": 1, "decimal": ".")").x == Floats{1234, 2000.5});
  CHECK(table_samples("0,1,2,3\n9,5,6,1\n", R"("target": 3, "header": true)").x == Floats{9, 5, 6});
  CHECK(table_samples("0,1,2,3\n9,5,6,1\n", R"("target": 3, "header": false)").y == Floats{3, 1});
  CHECK(table_samples("1:2\n3:4\n", R"("separator": ":")").x == Floats{1, 2, 3, 4});
}

TEST_CASE("columns are picked by name or position") {
  const std::string text = "Petal Length,note,b,y\n1,x,2,3\n4,\"a, b\",5,6\n";
  CHECK(table_samples(text, R"("target": ["y", 2], "features": "petal_length")") ==
        Samples{{1, 4}, {3, 2, 6, 5}, {0, 1}});
  CHECK(table_samples("Größe,y\n1,2\n", R"("target": "GRÖSSE")").y == Floats{1});
  CHECK_THROWS_WITH(table_samples(text, R"("target": "nte")"),
                    Contains("data.target") && Contains("did you mean 'note'"));
  CHECK_THROWS_WITH(table_samples(text, R"("target": 4)"), Contains("from -4 to 3"));
  CHECK_THROWS_WITH(table_samples("a,a,y\n1,2,3\n", R"("target": "a")"), Contains("both called 'a'"));
  CHECK_THROWS_WITH(table_samples("1,2\n3,4\n", R"("target": "y")"), Contains("not a header"));
  CHECK_THROWS_WITH(table_samples("7,1\n3,4\n", R"("target": "1")"), Contains("not a header"));
  CHECK(table_samples("2019,2020\n4,3\n", R"("target": "2020")").y == Floats{3});
}

TEST_CASE("categories become one-hot columns in place, and lead back to their cell") {
  const Scratch scratch;
  const Data data = load_table(scratch, "a,colour,n,b,y\n1,red,10,2,b\n\n3,blue,9,4,a\n5,red,10.0,6,B\n",
                               R"("target": "y", "categorical": ["n", "colour"])");
  CHECK(data.fields()[0].column_names == Names{"a", "colour=blue", "colour=red", "n=9", "n=10", "b"});
  CHECK(data.fields()[1].class_names == Names{"B", "a", "b"});
  CHECK(read_samples(data.train()) ==
        Samples{{1, 0, 1, 0, 1, 2, 3, 1, 0, 1, 0, 4, 5, 0, 1, 0, 1, 6}, {2, 1, 0}, {0, 1, 2}});
  CHECK(data.fields()[1].range.max == 2);
  const Names columns{"a", "colour", "colour", "n", "n", "b"};
  for (int64_t element = 0; element < 6; ++element)
    CHECK(data.train().locate(1, Cell{0, element}).column == columns[element]);
  CHECK(data.train().locate(1, Cell{1, 0}).column == "y");
  CHECK(data.train().locate(1, std::nullopt).line == 4);
}

TEST_CASE("missing values follow the policy") {
  const std::string gap = GENERATE("", "NA", "NaN", "null", "?", " n/a ");
  const std::string text = "a,c,y\n1,p,u\n" + gap + ",q,v\n3," + gap + ",u\n8,p,w\n";
  const std::string keys = R"("target": "y", "categorical": "c", "missing": )";
  CHECK(table_samples(text, keys + R"("drop")") == Samples{{1, 1, 8, 1}, {0, 1}, {0, 3}});
  CHECK(table_samples(text, keys + R"("mean", "validation": {"last": 0.25})").x ==
        Floats{1, 1, 0, 2, 0, 1, 3, 0.5, 0.5});
  const Floats kept = table_samples(text, keys + R"("keep")").x;
  for (size_t i = 0; i < kept.size(); ++i) CHECK(std::isnan(kept[i]) == (i == 3 || i == 7 || i == 8));
}

TEST_CASE("a mean fills in an amount but never a class") {
  const std::string keys = R"("target": "y", "missing": "mean")";
  CHECK(table_samples("a,y\n1,0.5\n2,\n3,2\n", keys).y == Floats{0.5, 1.25, 2});
  CHECK(table_samples("a,y\n1,1\n2,\n3,2\n", keys + R"(, "labels": "values")").y == Floats{1, 1.5, 2});
  CHECK_THROWS_WITH(table_samples("a,y\n1,1\n2,\n3,2\n", keys), Contains("t.csv:3: column 'y'"));
  CHECK_THROWS_WITH(table_samples("a,y\n1,p\n2,\n3,q\n", keys + R"(, "labels": "values")"), Contains("t.csv:3"));
  CHECK(table_samples("a,y\ninf,1\n,1\n3,1\n1e-40,1\n", keys).x == Floats{INFINITY, 1.5, 3, 0});
  CHECK_THROWS_WITH(table_samples("a,b,y\n1,,1\n2,,1\n", keys), Contains("column 'b' has no finite value"));
}

TEST_CASE("other files are matched to the first by their names") {
  const Scratch scratch;
  scratch.write("p0.csv", "a,b,kind\n");
  scratch.write("p10.csv", "a,b,kind\n1.5,20,dog\n");
  scratch.write("p2.csv", "KIND;B;A\ncat;4;-3,25\n");
  scratch.write("p3.csv", "5.5,6,dog\n");
  const std::string keys = R"("train": "@p*.csv", "target": "kind")";
  const Data data(spec_of(scratch, keys), 0);
  CHECK(read_samples(data.train()) == kPets);
  const Source source = data.train().locate(1, Cell{0, 0});
  CHECK((source.file == scratch.path("p2.csv") && source.line == 2 && source.column == "A"));

  const auto probe = data.open_like_train(scratch.write("new.csv", "id,b,a\nx,1,2\n"));
  CHECK(read_samples(*probe) == Samples{{2, 1}, {}, {0}});
  scratch.write("v.csv", "a,b,kind\n1,2,cat\n1,2,cow\n");
  CHECK_THROWS_WITH(Data(spec_of(scratch, keys + R"(, "validation": "@v.csv")"), 0),
                    Contains("v.csv:3: column 'kind'") && Contains("'cow'"));
  scratch.write("p4.csv", "a,b,c,kind\n1,2,3,cat\n");
  CHECK_THROWS_WITH(Data(spec_of(scratch, keys), 0), Contains("p4.csv:1: column 'c'"));
}

TEST_CASE("a folder's name is not a glob, and examples can be globbed") {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path("run[1]"));
  scratch.write("run[1]/a[b].csv", "1,2\n");
  CHECK(Data(spec_of(scratch, R"("train": ["@run[1]/*.csv", "@run[1]/a[b].csv"])"), 0).train().size() == 2);
  CHECK(Data(spec_of(scratch, R"("train": "example:ir?s.csv", "target": -1)"), 0).train().size() == 150);
  CHECK_THROWS_WITH(Data(spec_of(scratch, R"("train": "@*.tsv")"), 0), Contains("data.train: no file matches"));
}

}  // namespace
}  // namespace tapdbg
