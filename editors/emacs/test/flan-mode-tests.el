;;; flan-mode-tests.el --- Tests that need no server  -*- lexical-binding: t; -*-

;;; Code:

(require 'ert)
(require 'flan-mode)
(require 'imenu)

(defconst flan-test-root
  (expand-file-name "../../.." (file-name-directory (macroexp-file-name))))

(defmacro flan-test-with-text (text &rest body)
  "Run BODY at the start of a Flan buffer that holds TEXT."
  (declare (indent 1))
  `(with-temp-buffer
     (insert ,text)
     (flan-mode)
     (goto-char (point-min))
     ,@body))

(defun flan-test-unindent ()
  "Remove the indentation of each line that does not start in a string."
  (goto-char (point-min))
  (while (not (eobp))
    (unless (nth 3 (syntax-ppss)) (delete-horizontal-space))
    (forward-line)))

;; The formatter's own tests hold it to the layout of the same files.
(ert-deftest flan-indents-as-the-formatter-does ()
  (dolist (folder '("crates/syntax/tests" "tests/programs/apps" "tests/programs/run" "bench/kernels"
                    "runtime/core" "runtime/core/internal" "runtime/core/vector"))
    (let ((files (directory-files (expand-file-name folder flan-test-root) t "\\.flan\\'")))
      (should files)
      (dolist (file files)
        (with-temp-buffer
          (insert-file-contents file)
          (flan-mode)
          (let ((expected (split-string (buffer-string) "\n")) (inhibit-message t))
            (flan-test-unindent)
            (indent-region (point-min) (point-max))
            (ert-info (file)
              (cl-mapc (lambda (line wanted) (should (equal line wanted)))
                       (split-string (buffer-string) "\n") expected))))))))

(ert-deftest flan-indents-unfinished-code ()
  (flan-test-with-text "(defn f [] Unit\n  (draw 1"
    (goto-char (point-max))
    (newline-and-indent)
    (should (= (current-column) 8))))

(ert-deftest flan-moves-over-whole-forms ()
  (dolist (form '("(f \\( \\\" \\; \\\\)" "#_(a b)" "~@(a)" "'a" "empty?" "rl/Shape.Circle" "a'b"))
    (flan-test-with-text (concat form " next")
      (forward-sexp)
      (should (equal (buffer-substring (point-min) (point)) form))
      (backward-sexp)
      (should (bobp)))))

(ert-deftest flan-colours-code ()
  (flan-test-with-text "#!/bin/flan\n(defn- größe [p rl/Color] i32 (when \\\" :left (iffy nil \"s\"))) ; note"
    (font-lock-ensure)
    (pcase-dolist (`(,text . ,face)
                   '(("bin" . font-lock-comment-face) ("defn-" . font-lock-keyword-face)
                     ("größe" . font-lock-function-name-face) ("Color" . font-lock-type-face)
                     ("i32" . font-lock-type-face) ("when" . font-lock-keyword-face)
                     ("\\" . font-lock-string-face) (":left" . font-lock-builtin-face)
                     ("iffy") ("nil" . font-lock-constant-face)
                     ("s" . font-lock-string-face) ("note" . font-lock-comment-face)))
      (search-forward text)
      (should (equal (cons text (get-text-property (match-beginning 0) 'face))
                     (cons text face))))))

(ert-deftest flan-colours-operators-reflection-and-parameter-types ()
  (pcase-dolist (`(,face . ,heads)
                 '((font-lock-keyword-face
                    "defop" "match-ptr" "type-case" "each-field" "each-field-ptr"
                    "each-case" "type-name" "type-error" "dev-build?")
                   (font-lock-type-face "Closure" "Place" "Place?")
                   (nil "dev-build" "type-names")))
    (dolist (head heads)
      (flan-test-with-text (format "(%s + x)" head)
        (font-lock-ensure)
        (ert-info (head)
          (should (eq (get-text-property 2 'face) face))
          (should (eq (get-text-property (1+ (length head)) 'face) face)))))))

(ert-deftest flan-lists-definitions ()
  (flan-test-with-text "(defn- f [] 1)\n(defstruct (Pair $A) [])\n(defvar lives i32)\n(defop + [])\n"
    (let ((index (funcall imenu-create-index-function)))
      (should (assoc "f" (assoc "Functions" index)))
      (should (assoc "+" (assoc "Operators" index)))
      (should (assoc "Pair" (assoc "Types" index)))
      (should (assoc "lives" (assoc "Variables" index))))))

(ert-deftest flan-says-how-to-install-the-server ()
  (let ((flan-binary-directory (expand-file-name "docs" flan-test-root)))
    (should (string-match-p "make install"
                            (cadr (should-error (flan--contact) :type 'user-error))))))

(provide 'flan-mode-tests)
;;; flan-mode-tests.el ends here
