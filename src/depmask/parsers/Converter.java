import edu.stanford.nlp.trees.EnglishGrammaticalStructure;
import edu.stanford.nlp.trees.GrammaticalStructure;
import edu.stanford.nlp.trees.LabeledScoredTreeFactory;
import edu.stanford.nlp.trees.NPTmpRetainingTreeNormalizer;
import edu.stanford.nlp.trees.PennTreeReader;
import edu.stanford.nlp.trees.Tree;
import edu.stanford.nlp.trees.TreeNormalizer;
import edu.stanford.nlp.trees.TypedDependency;
import edu.stanford.nlp.trees.UniversalEnglishGrammaticalStructure;
import edu.stanford.nlp.util.Filters;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/**
 * Answers each line of Penn Treebank brackets with a line of "head label" pairs, or with "!" and an error.
 * CoreNLP's own command reads all of its input before it answers, so it cannot serve a long-lived worker.
 */
public class Converter {
  // As in CoreNLP's command: temporal noun phrases keep their mark.
  private static final TreeNormalizer NORMALIZER = new NPTmpRetainingTreeNormalizer(0, false, 1, false);

  public static void main(String[] args) throws IOException {
    boolean universal = args[0].equals("ud");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    System.out.println("ready");
    for (String line; (line = input.readLine()) != null; ) {
      try {
        System.out.println(convert(line, universal));
      } catch (IOException | RuntimeException | StackOverflowError error) {
        System.out.println("! " + error.getClass().getName());
      }
    }
  }

  private static String convert(String brackets, boolean universal) throws IOException {
    Tree tree = new PennTreeReader(new StringReader(brackets), new LabeledScoredTreeFactory(), NORMALIZER).readTree();
    String[] words = new String[tree.getLeaves().size()];
    // A word that the converter leaves out gets a head that no tree has.
    Arrays.fill(words, "-1 dep");
    GrammaticalStructure structure = universal
        ? new UniversalEnglishGrammaticalStructure(tree, Filters.acceptFilter())
        : new EnglishGrammaticalStructure(tree, Filters.acceptFilter());
    for (TypedDependency dependency : structure.typedDependencies()) {
      words[dependency.dep().index() - 1] = dependency.gov().index() + " " + dependency.reln();
    }
    return String.join(" ", words);
  }
}
