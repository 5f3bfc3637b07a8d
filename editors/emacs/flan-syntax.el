;;; flan-syntax.el --- Flan's tokens and font lock  -*- lexical-binding: t; -*-

;;; Commentary:

;; What Emacs must know of Flan's text to move over it and colour it.

;;; Code:

(defgroup flan nil
  "Edit a running Flan program."
  :group 'languages)

(defvar flan-mode-syntax-table
  (let ((table (make-syntax-table)))
    ;; All that the reader does not treat specially is part of a symbol.
    (modify-syntax-entry (cons 128 (max-char)) "w" table)
    (pcase-dolist (`(,syntax . ,characters)
                   '(("_" . "!#$%&*+-./:<=>?^_|") ("_ p" . "'@") ("'" . "`~")
                     (" " . ",\r\u00a0\ufeff") ("<" . ";") (">" . "\n")))
      (dolist (character (string-to-list characters))
        (modify-syntax-entry character syntax table)))
    table)
  "Syntax table for Flan code.")

(defconst flan--symbol-regexp "\\(?:\\sw\\|\\s_\\)+")

(defun flan--head-regexp (&rest names)
  "Return a regexp for the start of a list headed by one of NAMES."
  (concat "(" (regexp-opt names t) "\\_>"))

(defun flan--definition-regexp (&rest definers)
  "Return a regexp for a definition by one of DEFINERS, its name in group 2."
  (concat (apply #'flan--head-regexp definers)
          "[ \t]+(?\\(" flan--symbol-regexp "\\)"))

(defconst flan--definitions
  `(("Functions" font-lock-function-name-face "defn" "defn-" "extern")
    ("Operators" font-lock-function-name-face "defop")
    ("Macros" font-lock-function-name-face "defmacro")
    ("Tests" font-lock-function-name-face "deftest")
    ("Variables" font-lock-variable-name-face "defvar" "defconst")
    ("Types" font-lock-type-face "defstruct" "defunion" "defenum" "defalias"))
  "Each kind of definition: its menu title, its face and its definers.")

(defconst flan-font-lock-keywords
  `(("\\\\\\(?:[[:alnum:]]+\\|.\\)" . font-lock-string-face)
    ,@(mapcar (pcase-lambda (`(,_ ,face . ,definers))
                `(,(apply #'flan--definition-regexp definers)
                  (1 font-lock-keyword-face) (2 ,face)))
              flan--definitions)
    (,(flan--head-regexp
       "import" "use" "link" "fn" "let" "set" "inc" "dec" "update" "do" "if"
       "when" "unless" "cond" "while" "dotimes" "for" "for-ptr" "break"
       "continue" "return" "defer" "errdefer" "match" "if-let" "when-let"
       "while-let" "some" "try" "and" "or" "not" "the" "cast" "signal" "error"
       "handler-bind" "handler-case" "restart-case" "invoke-restart"
       "match-ptr" "type-case" "each-field" "each-field-ptr" "each-case"
       "type-name" "type-error" "dev-build?")
     1 font-lock-keyword-face)
    (,(regexp-opt '("true" "false" "nil") 'symbols) . font-lock-constant-face)
    (,(concat "\\_<:" flan--symbol-regexp) . font-lock-builtin-face)
    (,(regexp-opt '("i8" "i16" "i32" "i64" "u8" "u16" "u32" "u64" "f32" "f64"
                    "bool" "string" "cstring")
                  'symbols)
     . font-lock-type-face)
    ("\\(?:\\_<\\|/\\)\\([$[:upper:]]\\(?:\\sw\\|\\s_\\)*\\)" 1 font-lock-type-face))
  "Font lock rules for Flan code.")

(defconst flan--propertize
  (syntax-propertize-rules
   ("\\`\\(#\\)!" (1 "<"))
   ("\\(?:^\\|[][(){}\"`~ \t,]\\)\\(\\(?:#_\\)+\\)" (1 "'"))))

(defun flan--set-up-syntax ()
  "Make the current buffer read as Flan code."
  (set-syntax-table flan-mode-syntax-table)
  (setq-local comment-start ";"
              comment-start-skip ";+ *"
              comment-add 1
              comment-use-syntax t
              parse-sexp-ignore-comments t
              parse-sexp-lookup-properties t
              syntax-propertize-function flan--propertize))

(provide 'flan-syntax)
;;; flan-syntax.el ends here
