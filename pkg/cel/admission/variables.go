package admission

import (
	"strings"
	"sync"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/cel/environment"
)

// Environment returns the API server's CEL libraries and limits, with added limits on memory. It is built on first use.
func Environment() *environment.EnvSet { return getEnvironment() }

var getEnvironment = sync.OnceValue(func() *environment.EnvSet {
	env, err := addSizeLimits(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	if err != nil {
		panic(err) // The options are constant.
	}
	return env
})

// FindVariables returns the variables that expressions read. The set has each as "name", and also as "name.field" or,
// if it is used without a field selection, as "name.*".
func FindVariables(expressions ...string) sets.Set[string] {
	variables := sets.New[string]()
	for _, expression := range expressions {
		parsed, issues := Environment().StoredExpressionsEnv().Parse(expression)
		if issues.Err() != nil {
			continue // Compilation reports the error.
		}
		for _, ident := range ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
			if !isMacroVariable(ident) {
				name := strings.TrimPrefix(ident.AsIdent(), ".")
				variables.Insert(name, name+"."+getSelectedField(ident))
			}
		}
	}
	return variables
}

// isMacroVariable reports whether ident is the variable of an enclosing macro.
func isMacroVariable(ident ast.NavigableExpr) bool {
	for child := ident; ; {
		parent, found := child.Parent()
		if !found {
			return false
		}
		if parent.Kind() == ast.ComprehensionKind {
			loop, name := parent.AsComprehension(), ident.AsIdent()
			isInLoopBody := child.ID() != loop.IterRange().ID() && child.ID() != loop.AccuInit().ID()
			if isInLoopBody && (name == loop.IterVar() || name == loop.IterVar2() || name == loop.AccuVar()) {
				return true
			}
		}
		child = parent
	}
}

func getSelectedField(ident ast.NavigableExpr) string {
	parent, found := ident.Parent()
	switch {
	case !found:
	case parent.Kind() == ast.SelectKind:
		return parent.AsSelect().FieldName()
	case parent.Kind() == ast.CallKind && parent.AsCall().FunctionName() == operators.OptSelect:
		if field, isName := parent.AsCall().Args()[1].AsLiteral().Value().(string); isName {
			return field
		}
	}
	return "*"
}
