package render

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"text/template/parse"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Names of the hook functions that the compiler inserts into a parse tree. They are
// not registered with the parser, so a template cannot call them.
const (
	stepHook   = "_step"
	depthHook  = "_depth"
	printHook  = "_print"
	methodHook = "_method"
)

// dialect selects the delimiters and functions of a template.
type dialect struct {
	delimiters *delimiters
	allowSkip  bool
	sprigOnly  bool
}

// program is a parsed template with budget checks in its trees.
type program struct {
	dialect
	name   string
	engine *Engine
	trees  map[string]*parse.Tree
	// printSites has one entry for each action that writes output.
	printSites []printSite
	// placeholderValues are the decrypted values that placeholders replace in the text, by placeholder index.
	placeholderValues []string

	calls, fields sets.Set[string]
	// usesWholeContext means that the context itself is used as a value.
	usesWholeContext bool
	// mutates means that the template may write into maps.
	mutates bool

	runPool sync.Pool
}

func (e *Engine) compileProgram(name string, src *source, templateDialect dialect, plaintexts map[string]string) (*program, error) {
	d := templateDialect.delimiters
	if strings.Count(src.text, d.left) > maxActions {
		return nil, newLimitError("has more than %d actions", maxActions)
	}
	trees, err := parse.Parse(name, src.text, d.left, d.right, templateDialect.listFunctionTables()...)
	if err != nil {
		return nil, err
	}
	p := &program{dialect: templateDialect, name: name, engine: e, trees: trees, calls: sets.New[string](), fields: sets.New[string]()}
	c := compiler{program: p, source: src, plaintexts: plaintexts, usesIndent: strings.Contains(src.text, "indent")}
	for treeName, tree := range trees {
		c.inMain = treeName == name
		c.insertStepHook(tree.Root, c.compileList(tree.Root, scope{dotIsContext: c.inMain}))
	}
	for function := range p.calls {
		p.mutates = p.mutates || isMutatingFunction(function)
	}
	return p, c.err
}

func (p *program) usesField(field string) bool { return p.usesWholeContext || p.fields.Has(field) }

func (p *program) isVolatile() bool {
	for function := range p.calls {
		if isVolatileFunction(function) {
			return true
		}
	}
	return false
}

// copyIfMutated returns a deep copy of object if the template may modify it, and object otherwise.
func (p *program) copyIfMutated(object map[string]any) map[string]any {
	if !p.mutates || object == nil {
		return object
	}
	return copyValue(object).(map[string]any)
}

// compiler walks the parse trees once, records the functions and fields they use, and inserts the hooks.
// Its compile methods return the number of steps that one execution of the node costs.
type compiler struct {
	*program
	source *source
	// plaintexts maps encrypted values to their plaintext.
	plaintexts map[string]string
	usesIndent bool
	inMain     bool
	err        error
}

type scope struct {
	// dotIsContext means that dot is the template's root context.
	dotIsContext bool
	depth        int
}

func (c *compiler) enterScope(current *scope) bool {
	current.depth++
	if current.depth > maxNesting {
		c.err = newLimitError("nests actions more than %d deep", maxNesting)
	}
	return c.err == nil
}

func (c *compiler) compileList(list *parse.ListNode, current scope) (steps int) {
	if list == nil || !c.enterScope(&current) {
		return 0
	}
	nodes := make([]parse.Node, 0, len(list.Nodes))
	for _, node := range list.Nodes {
		steps += nodeSteps
		switch node := node.(type) {
		case *parse.TextNode:
			c.decryptTextNode(node)
		case *parse.ActionNode:
			steps += c.compileAction(node, current)
		case *parse.IfNode:
			steps += c.compilePipe(node.Pipe, current) + c.compileBranch(node.List, current) + c.compileBranch(node.ElseList, current)
		case *parse.WithNode:
			steps += c.compilePipe(node.Pipe, current) + c.compileBranch(node.List, scope{depth: current.depth})
			steps += c.compileBranch(node.ElseList, current)
		case *parse.RangeNode:
			steps += c.compilePipe(node.Pipe, current) + c.compileBranch(node.ElseList, current)
			c.insertStepHook(node.List, c.compileList(node.List, scope{depth: current.depth}))
		case *parse.TemplateNode:
			steps += c.compilePipe(node.Pipe, current) + 2*callSteps
			enter, exit := newHookAction(node.Pos, depthHook, current.depth), newHookAction(node.Pos, depthHook, -current.depth)
			nodes = append(nodes, enter, node, exit)
			continue
		}
		nodes = append(nodes, node)
	}
	list.Nodes = nodes
	return steps
}

// compileBranch adds a step hook to an expensive branch, so that it costs no steps when it is not taken.
func (c *compiler) compileBranch(list *parse.ListNode, current scope) int {
	steps := c.compileList(list, current)
	if steps <= 4*callSteps {
		return steps
	}
	c.insertStepHook(list, steps)
	return 0
}

func (c *compiler) insertStepHook(list *parse.ListNode, steps int) {
	list.Nodes = append([]parse.Node{newHookAction(list.Pos, stepHook, steps+callSteps)}, list.Nodes...)
}

func (c *compiler) compileAction(node *parse.ActionNode, current scope) int {
	steps := c.compilePipe(node.Pipe, current)
	if len(node.Pipe.Decl) > 0 || c.err != nil {
		return steps
	}
	sc := c.source.findScalar(int(node.Pos))
	site := printSite{style: sc.style, indent: sc.indent}
	if sc.style == block || sc.style == coerced {
		text := node.Pipe.String()
		site.preformatted = formattingCall().MatchString(text) || c.usesIndent && strings.Contains(text, "$")
	}
	node.Pipe.Cmds = append(node.Pipe.Cmds, newHookCommand(node.Pos, printHook, len(c.printSites)))
	c.printSites = append(c.printSites, site)
	return steps + callSteps
}

func (c *compiler) compilePipe(pipe *parse.PipeNode, current scope) (steps int) {
	if pipe == nil || !c.enterScope(&current) {
		return 0
	}
	commands := make([]*parse.CommandNode, 0, len(pipe.Cmds)+1)
	for i, command := range pipe.Cmds {
		for _, arg := range command.Args {
			steps += c.compileOperand(arg, current)
		}
		commands = append(commands, command)
		// A method, such as a time's Format, can grow a value as a function can.
		if _, isFunction := command.Args[0].(*parse.IdentifierNode); !isFunction && (i > 0 || len(command.Args) > 1) {
			commands = append(commands, newHookCommand(command.Pos, methodHook))
		}
	}
	pipe.Cmds = commands
	return steps
}

func (c *compiler) compileOperand(node parse.Node, current scope) int {
	switch node := node.(type) {
	case *parse.IdentifierNode:
		c.calls.Insert(node.Ident)
		return callSteps
	case *parse.DotNode:
		c.usesWholeContext = c.usesWholeContext || current.dotIsContext
	case *parse.FieldNode:
		return c.recordFields(node.Ident)
	case *parse.VariableNode:
		c.usesWholeContext = c.usesWholeContext || c.inMain && len(node.Ident) == 1 && node.Ident[0] == "$"
		return nodeSteps + c.recordFields(node.Ident[1:])
	case *parse.ChainNode:
		return c.compileOperand(node.Node, current) + c.recordFields(node.Field)
	case *parse.PipeNode:
		return c.compilePipe(node, current)
	case *parse.StringNode:
		// Errors print node.Quoted, which is left unchanged.
		if c.source.findScalar(int(node.Pos)).style == singleQuoted {
			node.Text = strings.ReplaceAll(node.Text, "''", "'")
		}
		if len(c.plaintexts) > 0 {
			node.Text = encryptedValue().ReplaceAllStringFunc(node.Text, c.getPlaintext)
		}
	}
	return nodeSteps
}

func (c *compiler) recordFields(fields []string) int {
	c.fields.Insert(fields...)
	return 2 * nodeSteps * len(fields)
}

func (c *compiler) getPlaintext(encrypted string) string {
	if text, ok := c.plaintexts[encrypted]; ok {
		return text
	}
	return encrypted
}

// decryptTextNode runs after parsing, so that plaintext is never parsed as a template.
func (c *compiler) decryptTextNode(node *parse.TextNode) {
	if len(c.plaintexts) == 0 {
		return
	}
	node.Text = encryptedValue().ReplaceAllFunc(node.Text, func(encrypted []byte) []byte {
		text := c.getPlaintext(string(encrypted))
		if len(c.source.scalars) == 0 && text != "" && isPlainScalar(text) {
			return []byte(text) // The quoting in the user's YAML determines the type.
		}
		c.placeholderValues = append(c.placeholderValues, text)
		return []byte(formatPlaceholder(len(c.placeholderValues) - 1))
	})
}

func newHookCommand(position parse.Pos, name string, args ...int) *parse.CommandNode {
	identifier := parse.NewIdentifier(name).SetPos(position)
	command := &parse.CommandNode{NodeType: parse.NodeCommand, Pos: position, Args: []parse.Node{identifier}}
	for _, n := range args {
		command.Args = append(command.Args,
			&parse.NumberNode{NodeType: parse.NodeNumber, Pos: position, IsInt: true, Int64: int64(n), Text: strconv.Itoa(n)})
	}
	return command
}

func newHookAction(position parse.Pos, name string, arg int) *parse.ActionNode {
	pipe := &parse.PipeNode{NodeType: parse.NodePipe, Pos: position, Cmds: []*parse.CommandNode{newHookCommand(position, name, arg)}}
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: position, Pipe: pipe}
}

func newLimitError(format string, args ...any) error {
	return &LimitError{fmt.Sprintf(format, args...)}
}
